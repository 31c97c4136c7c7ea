use super::*;
use crate::base::CallId;
use crate::definition::{Agent, LoopSettings, Pinned, ToolChoice, Toolbox};
use crate::model::message::{Reply, ToolCall};

/// A name, padded to this many tokens.
fn words(name: &str, tokens: usize) -> String {
    format!("{name} {}", "€".repeat(tokens))
}

fn user(name: &str, tokens: usize) -> Message {
    Message::user(words(name, tokens))
}

fn reply(name: &str, tokens: usize, results: &[usize]) -> Message {
    let exchange = |(index, &tokens)| {
        let (provider_id, name, arguments, native) = Default::default();
        let call = ToolCall { id: CallId::foreign(index, ""), provider_id, name, arguments, native };
        Exchange { call: Arc::new(call), result: Arc::new(ToolOutput::text(words("result", tokens))) }
    };
    let reply = Arc::new(Reply { text: words(name, tokens), ..Reply::default() });
    Message::Assistant { reply, exchanges: results.iter().enumerate().map(exchange).collect() }
}

fn fitted(history: &[Message], budget: u32, tasks: &[&Arc<Prompt>]) -> ModelRequest {
    let loop_settings = LoopSettings { context_budget: Some(budget), ..LoopSettings::default() };
    let mut request = ModelRequest {
        given_up: Vec::new(),
        agent: Arc::new(Agent { loop_settings, instructions: Some("Be brief.".into()), ..Agent::default() }),
        toolbox: Pinned::new(Toolbox::default()),
        tool_choice: ToolChoice::Auto,
        history: history.to_vec(),
    };
    fit(&mut request, tasks);
    request
}

fn names(request: &ModelRequest) -> String {
    let name = |message: &Message| match message {
        Message::System(prompt) | Message::User(prompt) => Part::join(&prompt.parts).replace('€', ""),
        Message::Assistant { reply, .. } => reply.text.replace('€', ""),
    };
    request.history.iter().map(name).collect::<String>().trim_end().into()
}

fn tokens(request: &ModelRequest) -> usize {
    (overhead(request) - NOTICE.len() + request.history.iter().map(size).sum::<usize>()) / BYTES_PER_TOKEN
}

#[test]
fn a_history_that_fits_is_sent_as_it_is() {
    let history = [user("q1", 100), reply("a1", 100, &[]), user("q2", 100)];
    let request = fitted(&history, 500, &[]);
    assert_eq!(
        (&request.history[..], request.agent.instructions.as_deref()),
        (&history[..], Some("Be brief."))
    );
}

#[test]
fn the_oldest_calls_go_first_and_then_the_rest_of_their_turn() {
    let rules = Message::System(Arc::new(Prompt { id: None, parts: vec![Part::Text("rules ".into())] }));
    let calls = |name| reply(name, 0, &[500, 500]);
    let history =
        [user("q1", 500), rules, calls("c1"), reply("a1", 500, &[]), user("q2", 0), calls("c2"), calls("c3")];
    for (budget, expected) in
        [(4000, "q1 rules a1 q2 c2 c3"), (3000, "rules q2 c2 c3"), (2000, "rules q2 c3")]
    {
        let request = fitted(&history, budget, &[]);
        assert_eq!(names(&request), expected);
        assert_eq!(request.agent.instructions, Some(format!("Be brief.\n\n{NOTICE}")));
    }
}

#[test]
fn results_that_the_model_has_not_seen_stay_when_a_user_speaks_after_them() {
    let history = [user("q1", 900), user("q2", 0), reply("c2", 0, &[10]), user("q3", 900), user("q4", 900)];
    assert_eq!(names(&fitted(&history, 100, &[])), "q2 c2 q4");
}

#[test]
fn a_task_stays_behind_what_other_agents_have_said() {
    let history = [user("old", 900), user("task", 0), user("ann", 900), user("bob", 900)];
    let Message::User(task) = &history[1] else { unreachable!() };
    assert_eq!(names(&fitted(&history, 1200, &[task])), "task bob");
}

#[test]
fn a_growing_history_always_fits_and_seldom_changes_its_start() {
    let (mut history, mut last_sent, mut changes) = (Vec::new(), Vec::new(), 0);
    for step in 0..300 {
        if step % 3 == 0 {
            history.extend([reply(&format!("a{step}"), 30, &[]), user(&format!("q{step}"), 30)]);
        } else {
            history.push(reply(&format!("c{step}"), 0, &[40]));
        }
        let request = fitted(&history, 4000, &[]);
        assert!(tokens(&request) <= 4000 && (step < 60 || tokens(&request) > 2800), "at step {step}");
        changes += usize::from(!request.history.starts_with(&last_sent));
        last_sent = request.history;
    }
    // About 18,000 tokens have gone, a thousand at a time.
    assert!((15..=20).contains(&changes), "{changes}");
}

#[test]
fn results_too_large_for_the_budget_are_cut_and_a_users_message_is_not() {
    let request = fitted(&[user("q", 0), reply("c", 0, &[9000, 10, 5000])], 2000, &[]);
    let Message::Assistant { exchanges, .. } = &request.history[1] else { unreachable!() };
    let is_cut = exchanges.iter().map(|each| each.result.to_text().ends_with(CUT_MARK));
    assert_eq!(Vec::from_iter(is_cut), [true, false, true]);
    assert!((1900..=2000).contains(&tokens(&request)), "{}", tokens(&request));

    let history = [user("q1", 9000), user("q2", 0)];
    assert_eq!(fitted(&history[..1], 1, &[]).history, history[..1]);
    assert_eq!(names(&fitted(&history, 2000, &[])), "q2");
}
