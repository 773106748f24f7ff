//! Finds the variable that breaks a rule, which the parser does not name.

use crate::token::{Token, TokenKind};

/// A token that may break the rule, by its index, and a harmless text to try in its place.
pub type SuspectToken = (usize, String);

/// The suspect whose replacement, with that of all before it, first makes `is_broken` false.
pub fn find<'t, 'a>(
    tokens: &'t [Token<'a>],
    suspects: &[SuspectToken],
    is_broken: impl Fn(&[Token]) -> bool,
) -> Option<&'t Token<'a>> {
    let first = suspects.partition_point(|(last, _)| {
        let mut mended = tokens.to_vec();
        for (index, text) in suspects.iter().take_while(|(index, _)| index <= last) {
            mended[*index] = tokens[*index].with(TokenKind::Word, text.clone());
        }
        is_broken(&mended)
    });
    suspects.get(first).map(|(index, _)| &tokens[*index])
}

/// The variables that the SELECT which ends with the `tokens` reads.
pub fn selected(tokens: &[Token]) -> Vec<SuspectToken> {
    let own =
        last_group(tokens).into_iter().skip_while(|index| !tokens[*index].is_any(&["SELECT"]));
    let clause = own.take_while(|index| !tokens[*index].is_any(&["FROM", "WHERE"]));
    let clause: Vec<_> = clause.collect();
    let suspect = |index: &usize| {
        let (token, select) = (&tokens[*index], &tokens[*clause.first()?]);
        let is_name = follows(tokens, *index, 1, "AS") || follows(tokens, *index, 2, "BOUND");
        let text = match token.depth > select.depth {
            true => "0".into(),
            false => format!("(0 AS {})", fresh(*index)),
        };
        (token.kind == TokenKind::Variable && !is_name).then_some((*index, text))
    };
    let before_pattern = clause.iter().take_while(|index| !tokens[**index].is("{"));
    before_pattern.filter_map(suspect).collect()
}

/// The names that the BINDs give in the group which ends with the `tokens`.
pub fn bound(tokens: &[Token]) -> Vec<SuspectToken> {
    let names = last_group(tokens).into_iter().filter(|index| follows(tokens, *index, 1, "AS"));
    names.map(|index| (index, fresh(index))).collect()
}

/// The indices of the tokens in the group that is open at the end, less what its own groups hold.
fn last_group(tokens: &[Token]) -> Vec<usize> {
    let (mut own, mut outer) = (Vec::new(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        if token.is("}") {
            own = outer.pop().unwrap_or_default();
        }
        own.push(index);
        if token.is("{") {
            outer.push(std::mem::take(&mut own));
        }
    }
    own
}

fn follows(tokens: &[Token], index: usize, distance: usize, word: &str) -> bool {
    index.checked_sub(distance).is_some_and(|before| tokens[before].is_any(&[word]))
}

fn fresh(index: usize) -> String {
    format!("?_in_place_of_{index}")
}
