//! `helmRepoURLRegex` as a Job gets it.
//!
//! Fleet's tool takes a match that ends anywhere, so `https://a.example` would let the login go to
//! `a.example.other`. An expression that may stop short of a path must therefore end with the host.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{AssertionKind, Ast};

const END_OF_HOST: &str = "(?:[/?#]|$)";

pub fn whole_host(regex: &str) -> String {
    let bounded = |branch: &Ast| {
        let text = &regex[branch.span().start.offset..branch.span().end.offset];
        let end = if passes_host(branch) { "" } else { END_OF_HOST };
        format!("^{text}{end}")
    };
    match &Parser::new().parse(regex) {
        Ok(Ast::Alternation(branches)) => {
            let branches: Vec<_> = branches.asts.iter().map(bounded).collect();
            branches.join("|")
        }
        Ok(whole) => bounded(whole),
        // Go's syntax accepts a little more than Rust's, so leave it to Fleet's tool to report an
        // error.
        Err(_) => format!("^(?:{regex}){END_OF_HOST}"),
    }
}

/// Whether every match has a path, or is the whole address.
fn passes_host(ast: &Ast) -> bool {
    required_text(ast).replace("://", "").contains('/')
}

/// The characters that every match has, with `/` also for whatever else must end the host.
fn required_text(ast: &Ast) -> String {
    match ast {
        Ast::Literal(literal) => literal.c.into(),
        Ast::Concat(parts) => parts.asts.iter().map(required_text).collect(),
        Ast::Group(group) => required_text(&group.ast),
        Ast::Alternation(branches) if branches.asts.iter().all(passes_host) => "/".into(),
        Ast::Assertion(at)
            if matches!(at.kind, AssertionKind::EndLine | AssertionKind::EndText) =>
        {
            "/".into()
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_helm_login_goes_only_to_a_host_that_matches_whole() {
        let allows = |regex, url| regex::Regex::new(&whole_host(regex)).unwrap().is_match(url);
        for regex in [
            "https://a.example",
            "https://a.example/",
            "https://a.example/ch",
            "https://a.example/?",
            "https://a.example/*",
            "https://b.example/x|https://a.example",
            r"^https://(a|b)\.example",
            r"(oci|https):\/\/a\.example",
            r"https://[^/]+\.example",
            r"https://a\.example(/|$)",
            r"https://a\.example(/.*)?",
            r"https://(a|b)\.test/x|https://a\.example",
            r"(https://b\.example/x|https://a\.example)",
            r"(https://b\.example/x|https://a\.example/ch)",
        ] {
            assert!(allows(regex, "https://a.example/charts"), "{regex}");
            assert!(!allows(regex, "https://a.example.other/charts"), "{regex}");
        }
    }
}
