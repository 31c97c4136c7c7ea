//! How much a page may show. Markup can take a hundred times the size of its content, so it is estimated first.

use std::io::{self, Write};

use holdpoint_runtime::base::text::{marks, right_to_left_words};
use serde::Serialize;
use serde_json::ser::{CharEscape, Formatter, Serializer};

/// A row of an outline, with what it is rendered from.
const VALUE_BYTES: usize = 512;
/// As in `&quot;`.
const ENTITY_BYTES: usize = 6;
/// The highlight that spells a marked character.
const MARK_BYTES: usize = 40;

/// The bytes of markup that are left for some part of a page.
#[derive(Clone)]
pub(super) struct Budget(usize);

impl Budget {
    /// For one hold, or for all those of a batch.
    pub(super) const HOLDS: Self = Self(8 << 20);
    /// For the messages that led to a hold.
    pub(super) const CONVERSATION: Self = Self(2 << 20);
    pub(super) const TIMELINE: Self = Self(16 << 20);
    pub(super) const AUDIT_ENTRY: Self = Self(512 << 10);

    /// Takes what it needs to show `content` whole. If there is too little, it takes nothing.
    pub(super) fn take(&mut self, content: &impl Serialize) -> Option<()> {
        self.all_or_nothing(|left| content.serialize(&mut Serializer::with_formatter(io::sink(), left)).ok())
    }

    /// Gives back what `take` took, if that fails.
    pub(super) fn all_or_nothing<T>(&mut self, take: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut left = self.clone();
        take(&mut left).inspect(|_| *self = left)
    }

    pub(super) fn take_bytes(&mut self, bytes: usize) -> Option<()> {
        self.0 = self.0.checked_sub(bytes)?;
        Some(())
    }

    fn spend(&mut self, bytes: usize) -> io::Result<()> {
        self.take_bytes(bytes).ok_or(io::ErrorKind::StorageFull.into())
    }
}

impl Formatter for &mut Budget {
    fn begin_array_value<W: ?Sized + Write>(&mut self, _: &mut W, _: bool) -> io::Result<()> {
        self.spend(VALUE_BYTES)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.spend(VALUE_BYTES)
    }

    fn write_string_fragment<W: ?Sized + Write>(&mut self, _: &mut W, text: &str) -> io::Result<()> {
        self.spend(text.len())?;
        let growth = |character| match character {
            '<' | '>' | '&' | '\'' | '/' => ENTITY_BYTES,
            _ => 0,
        };
        self.spend(text.chars().map(growth).sum())?;
        self.spend(right_to_left_words(text).count() * "<bdi></bdi>".len())?;
        marks(text).try_for_each(|_| self.spend(MARK_BYTES))
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, _: &mut W, escape: CharEscape) -> io::Result<()> {
        self.spend(match escape {
            CharEscape::Quote | CharEscape::ReverseSolidus | CharEscape::LineFeed | CharEscape::Tab => {
                ENTITY_BYTES
            }
            _ => MARK_BYTES,
        })
    }
}
