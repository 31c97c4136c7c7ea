//! The commands of a shell line, where the text alone shows them.
//!
//! tree-sitter finds the structure. It is made for editors and forgives much, so nothing rests on it alone:
//! each byte of the line must also belong to a literal word, a known operator or a blank that fits its place.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

const MAX_LINE_BYTES: usize = 4096;

const OPERATORS: [&str; 4] = ["&&", "||", ";", "|"];

/// These write to no file, and read from none.
const HARMLESS_REDIRECTIONS: [&str; 8] =
    ["2>&1", "1>&2", ">&2", ">/dev/null", "1>/dev/null", "2>/dev/null", "&>/dev/null", "</dev/null"];

/// Keywords and builtins of bash and zsh that run their arguments, or change what later commands mean.
/// Even `test` and `printf` evaluate the subscript of a name that they are given.
const EVALUATING: &str = ". alias autoload bind builtin case command compgen complete coproc declare do done \
    elif else emulate enable esac eval exec export fc fi float for foreach function getopts hash if integer let \
    local mapfile nocorrect noglob print printf read readarray readonly repeat select set setopt shopt source \
    test then time trap typeset unalias unset unsetopt until wait while zmodload";

const SHELLS: [&str; 6] = ["bash", "dash", "fish", "ksh", "sh", "zsh"];

/// A program with its arguments, as the program would get them.
#[derive(Debug)]
pub(crate) struct ShellCommand {
    pub(crate) name: String,
    pub(crate) args: Vec<String>,
}

impl ShellCommand {
    /// All that could be an option: `-la` gives `-l` and `-a`, and `--color=never` gives `--color`.
    ///
    /// Only the program knows which of its options take a value, so a value that looks like one is listed too.
    pub(super) fn options(&self) -> Vec<String> {
        let mut options = Vec::new();
        for arg in self.args.iter().filter(|arg| arg.starts_with('-') && *arg != "--") {
            if arg.starts_with("--") {
                options.extend(arg.split('=').next().map(String::from));
            } else {
                options
                    .extend(arg.chars().filter(|each| each.is_alphabetic()).map(|each| format!("-{each}")));
            }
        }
        options
    }

    fn evaluates(&self) -> bool {
        let program = self.name.rsplit('/').next().unwrap_or_default();
        EVALUATING.split(' ').any(|name| name == self.name)
            || (SHELLS.contains(&program) && self.options().iter().any(|option| option == "-c"))
    }
}

/// Gives at least one command, or else says what the line has that hides them.
pub(crate) fn commands(line: &str) -> Result<Vec<ShellCommand>, String> {
    if line.len() > MAX_LINE_BYTES {
        return Err(format!("more than {MAX_LINE_BYTES} bytes"));
    }
    if line.contains(|each: char| each.is_control() && !matches!(each, '\n' | '\t')) {
        return Err("a control character".into());
    }
    // The grammar's scanner keeps here-documents in a buffer that many of them outgrow.
    if line.contains("<<") {
        return Err("`<<`".into());
    }
    let tree = parse(line).ok_or("a syntax error")?;
    let mut reader = Reader { line, read_to: 0, last: Token::Operator, commands: Vec::new() };
    // A long list is a deep tree, so this does not recurse.
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        match node.kind() {
            "program" | "list" | "pipeline" | "redirected_statement" => {
                pending.extend(children(node).into_iter().rev());
            }
            "command" => reader.command(node)?,
            "file_redirect" => reader.redirection(node)?,
            kind if OPERATORS.contains(&kind) => drop(reader.take(node, Token::Operator)?),
            kind => return Err(format!("shell syntax beyond plain commands ({})", kind.replace('_', " "))),
        }
    }
    if !line.get(reader.read_to..).is_some_and(is_blank) {
        return Err(UNCLEAR.into());
    }
    match reader.commands.iter().find(|command| command.evaluates()) {
        Some(command) => Err(format!("`{}`, which can run text or change the shell", command.name)),
        None if reader.commands.is_empty() => Err("no command".into()),
        None => Ok(reader.commands),
    }
}

fn parse(line: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    // Recovering from an error is the slow part of parsing, and its result would be refused anyway.
    let mut stop_at_error = |state: &ParseState| {
        if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut stop_at_error);
    // The grammar's scanner gives characters to C's `isdigit`, which reads out of bounds for those beyond ASCII.
    let ascii: Vec<u8> = line.bytes().map(|byte| if byte.is_ascii() { byte } else { b'x' }).collect();
    let mut text = |offset: usize, _| ascii.get(offset..).unwrap_or_default();
    parser.parse_with_options(&mut text, None, Some(options)).filter(|tree| !tree.root_node().has_error())
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

const UNCLEAR: &str = "words that shells may divide in different ways";

#[derive(Clone, Copy)]
enum Token {
    Name,
    Argument,
    Redirection,
    Operator,
}

struct Reader<'a> {
    line: &'a str,
    read_to: usize,
    last: Token,
    commands: Vec<ShellCommand>,
}

impl<'a> Reader<'a> {
    fn command(&mut self, node: Node<'_>) -> Result<(), String> {
        for part in children(node) {
            match part.kind() {
                "variable_assignment" => return Err("an assignment".into()),
                "file_redirect" => self.redirection(part)?,
                "command_name" => {
                    let name = literal(self.take(part, Token::Name)?)?;
                    if name.contains('=') || name.starts_with(['-', '%']) {
                        return Err(UNCLEAR.into());
                    }
                    self.commands.push(ShellCommand { name, args: Vec::new() });
                }
                _ => {
                    let arg = literal(self.take(part, Token::Argument)?)?;
                    self.commands.last_mut().ok_or(UNCLEAR)?.args.push(arg);
                }
            }
        }
        Ok(())
    }

    fn redirection(&mut self, node: Node<'_>) -> Result<(), String> {
        let text = self.take(node, Token::Redirection)?.replacen("> /", ">/", 1).replacen("< /", "</", 1);
        if HARMLESS_REDIRECTIONS.contains(&text.as_str()) { Ok(()) } else { Err("a redirection".into()) }
    }

    /// The text of the next token, if what parts it from the last one does the same in a shell.
    fn take(&mut self, node: Node<'_>, token: Token) -> Result<&'a str, String> {
        let gap =
            self.line.get(self.read_to..node.start_byte()).filter(|gap| is_blank(gap)).ok_or(UNCLEAR)?;
        let fits = match (self.last, token) {
            (Token::Operator, Token::Name) => true,
            (Token::Operator, _) | (Token::Redirection, Token::Argument) => false,
            (_, Token::Name) => gap.contains('\n'),
            (_, Token::Operator) => !gap.contains('\n'),
            (_, Token::Argument | Token::Redirection) => !gap.is_empty() && !gap.contains('\n'),
        };
        (self.read_to, self.last) = (node.end_byte(), token);
        self.line.get(node.byte_range()).filter(|text| fits && !text.is_empty()).ok_or_else(|| UNCLEAR.into())
    }
}

fn is_blank(text: &str) -> bool {
    text.chars().all(|each| matches!(each, ' ' | '\t' | '\n'))
}

/// A word without its quotes, if neither bash nor zsh would expand any of it.
fn literal(word: &str) -> Result<String, String> {
    let (mut text, mut quote, mut characters) = (String::new(), None, word.chars().peekable());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (Some('"'), '\\') => match characters.next() {
                Some(escaped @ ('$' | '`' | '"' | '\\')) => text.push(escaped),
                Some('\n') | None => return Err(UNCLEAR.into()),
                Some(other) => text.extend(['\\', other]),
            },
            // As at the end of a regular expression.
            (Some('"'), '$') if characters.peek() == Some(&'"') => text.push('$'),
            (None | Some('"'), '$' | '`') => return Err("an expansion or a substitution".into()),
            (Some(_), _) => text.push(character),
            // At the start these name a home folder, a program's path or other files. `HEAD~1` is only text.
            (None, '~' | '=' | '^') if !text.is_empty() && !text.ends_with(['=', ':']) => {
                text.push(character)
            }
            (None, _) if character.is_alphanumeric() || "_-+:,./@%".contains(character) => {
                text.push(character)
            }
            (None, _) => return Err(format!("an unquoted {character:?}")),
        }
    }
    if quote.is_some() { Err(UNCLEAR.into()) } else { Ok(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(line: &str) -> String {
        let show = |command: &ShellCommand| format!("{}({})", command.name, command.args.join(","));
        commands(line).map_or_else(|cause| cause, |all| all.iter().map(show).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn every_command_of_a_line_is_found() {
        for (line, expected) in [
            ("git status; rm -rf x", "git(status) rm(-rf,x)"),
            ("a&&b||c|d\n\ne;", "a() b() c() d() e()"),
            ("a 1 2>&1 | b > /dev/null &&\n c", "a(1) b() c()"),
            (r#"'r'"m" "a; b" '$x' "\$\d$" '' HEAD~1"#, r"rm(a; b,$x,$\d$,,HEAD~1)"),
        ] {
            assert_eq!(shown(line), expected, "{line}");
        }
    }

    #[test]
    fn a_line_that_hides_its_commands_says_how() {
        for (line, cause) in [
            ("", "no command"),
            ("a $(b)", "substitution"),
            ("a \"`b`\"", "substitution"),
            ("a *", "unquoted '*'"),
            ("A=1 a", "assignment"),
            ("a > b", "redirection"),
            ("a >/dev/null b", "redirection"),
            ("a -b\\\nc", "different ways"),
            ("a\rb", "control"),
            ("(a)", "subshell"),
            ("'eval' a", "`eval`"),
            ("/bin/sh -ec a", "`/bin/sh`"),
            ("a 'b", "syntax error"),
            ("a {\u{10ffff}..1}", "unquoted '{'"),
            ("a <<b\nc\nb", "`<<`"),
        ] {
            assert!(commands(line).unwrap_err().contains(cause), "{line}: {}", shown(line));
        }
    }

    #[test]
    fn options_are_listed_one_by_one() {
        let command = &commands("a -bc -n5 --de=f g - -- -h").unwrap()[0];
        assert_eq!(command.options(), ["-b", "-c", "-n", "--de", "-h"]);
    }

    #[test]
    fn the_deepest_lines_fit_a_small_stack() {
        let read = || {
            assert_eq!(commands(&format!("{}a", "a&&".repeat(1365))).unwrap().len(), 1366);
            for (open, close) in [("(", ")"), ("$(", ")"), ("{ ", ";}"), ("\"${a:-", "}\""), ("$((", "")] {
                let depth = (MAX_LINE_BYTES - 1) / (open.len() + close.len());
                assert!(commands(&format!("{}a{}", open.repeat(depth), close.repeat(depth))).is_err());
            }
        };
        std::thread::Builder::new().stack_size(128 << 10).spawn(read).unwrap().join().unwrap();
    }
}
