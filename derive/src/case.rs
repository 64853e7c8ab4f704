//! Snake case, as the crate heck makes it. That would be one more crate in every application's build.

/// `HTTPError`, `httpError` and `$http-error` all become `http_error`.
pub fn snake_case(name: &str) -> String {
    let mut words = Vec::new();
    for part in name.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty()) {
        let (mut start, mut last_was_lowercase) = (0, None);
        for (at, letter) in part.char_indices() {
            let starts_word = letter.is_uppercase()
                && last_was_lowercase.is_some_and(|was_lowercase| {
                    was_lowercase || part[at + letter.len_utf8()..].starts_with(char::is_lowercase)
                });
            if starts_word {
                words.push(&part[std::mem::replace(&mut start, at)..at]);
            }
            if letter.is_lowercase() || letter.is_uppercase() {
                last_was_lowercase = Some(letter.is_lowercase());
            }
        }
        words.push(&part[start..]);
    }
    words.join("_").to_lowercase()
}

#[test]
fn words_start_where_heck_starts_them() {
    use heck::ToSnakeCase;
    for name in [
        "Done",
        "HTTPError",
        "httpError",
        "$http-error",
        "V1",
        "Sha256Sum",
        "A1B",
        "_a__B",
        "ÉtatFini",
        "型",
    ] {
        assert_eq!(snake_case(name), name.to_snake_case());
    }
}
