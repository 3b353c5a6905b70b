use crate::config::Config;
use crate::protocol::{ModelName, Usage};
use crate::provider::table::Table;
use crate::provider::{Models, provider_choices};

const KEYS: [(&str, &str); 3] =
    [("ANTHROPIC_API_KEY", "dummy-key-1"), ("GROQ_API_KEY", "dummy-key-2"), ("OLLAMA_API_KEY", "x")];

/// No test here makes a request.
fn models(settings: &str, env: &[(&str, &str)]) -> anyhow::Result<Models> {
    let folder = tempfile::tempdir().unwrap();
    let mut config = Config::for_test(folder.path());
    config.settings = toml::from_str(settings).unwrap();
    config.process_env = env.iter().copied().collect();
    config.env = config.process_env.with(config.settings.env.iter().map(|(name, value)| (&**name, &**value)));
    Models::new(&config)
}

#[test]
fn names_resolve_or_say_what_to_do() {
    let models = models("models.'ollama/qwen3:8b' = {}", &KEYS).unwrap();
    for (written, expected) in [
        ("claude-haiku-4-5", Ok("anthropic/claude-haiku-4-5")),
        ("claude-haiku-4-5-20251001", Ok("anthropic/claude-haiku-4-5-20251001")),
        ("opus", Ok("anthropic/claude-opus-5-6")),
        ("groq", Ok("groq/openai/gpt-oss-120b")),
        ("groq/maker/new", Ok("groq/maker/new")),
        ("qwen3:8b", Ok("ollama/qwen3:8b")),
        ("lmstudio/any", Ok("lmstudio/any")),
        ("gpt-6.2-sol", Err("there is no key for openai; set OPENAI_API_KEY")),
        ("claude-haiku-45", Err("did you mean claude-haiku-4-5?")),
        ("antropic/new", Err("did you mean anthropic/new?")),
        ("ollama", Err("as in ollama/MODEL")),
        ("ollama/", Err("as in ollama/MODEL")),
    ] {
        match (models.resolve(written), expected) {
            (Ok(name), Ok(expected)) => assert_eq!(name.as_str(), expected),
            (Err(error), Err(expected)) => assert!(error.to_string().contains(expected), "{error}"),
            (found, _) => panic!("{written} gave {found:?}"),
        }
    }
}

#[test]
fn a_key_is_enough_to_choose_a_model() {
    assert_eq!(models("", &[]).unwrap().default_model(), None);
    assert_eq!(provider_choices().len(), 7);
    for choice in provider_choices() {
        let models = models("", &[(&choice.key_variable, "dummy")]).unwrap();
        assert_eq!(models.default_model().as_ref(), Some(&choice.default_model));
        assert!(models.model(&choice.default_model).price.is_some(), "{} is not in the table", choice.default_model);
        assert_eq!(models.choices()[0].name.provider(), choice.name);
    }
}

#[test]
fn claude_codes_variables_count_only_where_claude_is_served() {
    let anthropic = ("ANTHROPIC_API_KEY", "dummy");
    let groq = ("GROQ_API_KEY", "dummy");
    let bedrock = ("CLAUDE_CODE_USE_BEDROCK", "1");
    let haiku = "providers.anthropic.default_model = 'haiku[1m]'";
    let cases: [(&str, &[_], &str); 10] = [
        (haiku, &[anthropic], "anthropic/claude-haiku-5-5"),
        (haiku, &[anthropic, ("ANTHROPIC_MODEL", "glm-9")], "anthropic/glm-9"),
        (haiku, &[anthropic, ("ANTHROPIC_DEFAULT_HAIKU_MODEL", "small")], "anthropic/small"),
        (haiku, &[groq, ("ANTHROPIC_MODEL", "opus")], "groq/openai/gpt-oss-120b"),
        ("", &[bedrock, anthropic], "bedrock/global.anthropic.claude-sonnet-5-6"),
        ("", &[bedrock, ("ANTHROPIC_MODEL", "us.anthropic.claude-opus-5")], "bedrock/us.anthropic.claude-opus-5"),
        (haiku, &[("CLAUDE_CODE_USE_VERTEX", "true")], "vertex/claude-haiku-5-5"),
        ("", &[("CLAUDE_CODE_USE_BEDROCK", "0"), anthropic], "anthropic/claude-sonnet-5-6"),
        ("", &[("GOOGLE_API_KEY", "dummy"), groq], "groq/openai/gpt-oss-120b"),
        ("providers.anthropic.api_key_command = 'true'", &[groq], "groq/openai/gpt-oss-120b"),
    ];
    for (settings, env, expected) in cases {
        assert_eq!(models(settings, env).unwrap().default_model().unwrap().as_str(), expected, "{settings} {env:?}");
    }
}

#[test]
fn a_provider_that_the_user_named_after_a_cloud_stays_their_own() {
    let models = models("providers.azure = { dialect = 'chat', base_url = 'https://h.invalid/x' }", &[]).unwrap();
    let url = models.remote("azure").unwrap().service.stream_url("a").unwrap();
    assert_eq!(url.as_str(), "https://h.invalid/x/chat/completions");
}

#[test]
fn efforts_in_the_table_rise() {
    let table = Table::built_in().unwrap();
    for (provider, id, _) in table.entries() {
        assert!(table.model(&ModelName::new(format!("{provider}/{id}"))).efforts.is_sorted(), "{id}");
    }
}

#[test]
fn bad_settings_are_named() {
    for (settings, expected) in [
        ("fallback_models = ['nothing']", "fallback_models: unknown model"),
        ("providers.mine.base_url = 'http://mine.invalid'", "[providers.mine] needs a dialect"),
        ("providers.mine.dialect = 'chat'", "providers.mine.base_url must be an address"),
        ("providers.openai.base_url = 'mine.invalid:80'", "providers.openai.base_url must be an address"),
        ("providers.openai.api_key_env = 'sk-dummy'", "name of an environment variable"),
        ("models.'openai/a'.input_price = -1", "[models.\"openai/a\"]: a price must be 0 or more"),
        ("context_window = 128", "at least 1000"),
        ("stream_idle_seconds = 0", "at least 1"),
    ] {
        let error = models(settings, &[]).err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains("sk-dummy"), "{error}");
    }
}

#[test]
fn addresses_are_taken_as_people_write_them() {
    let custom = "providers.mine = { dialect = 'responses', base_url = 'https://h.invalid/ai/?api-version=1' }";
    for (variable, value, provider, expected) in [
        ("ANTHROPIC_BASE_URL", "http://h.invalid/", "anthropic", "http://h.invalid/v1/messages"),
        ("ANTHROPIC_BASE_URL", "http://h.invalid/x/v1/", "anthropic", "http://h.invalid/x/v1/messages"),
        (
            "GOOGLE_GEMINI_BASE_URL",
            "http://h.invalid",
            "gemini",
            "http://h.invalid/v1beta/models/a%3Fb:streamGenerateContent?alt=sse",
        ),
        ("LLAMACPP_BASE_URL", "http://h.invalid:9", "llamacpp", "http://h.invalid:9/v1/chat/completions"),
        ("OLLAMA_HOST", "h.invalid", "ollama", "http://h.invalid:11434/v1/chat/completions"),
        ("OLLAMA_HOST", "0.0.0.0:9", "ollama", "http://127.0.0.1:9/v1/chat/completions"),
        ("OLLAMA_HOST", "https://h.invalid", "ollama", "https://h.invalid/v1/chat/completions"),
        ("OTHER", "", "mine", "https://h.invalid/ai/responses?api-version=1"),
    ] {
        let models = models(custom, &[(variable, value)]).unwrap();
        assert_eq!(models.remote(provider).unwrap().service.stream_url("a?b").unwrap().as_str(), expected);
    }
}

#[test]
fn prices_are_known_or_unknown_but_never_made_up() {
    let settings =
        "models.'openai/priced' = { input_price = 1, output_price = 2 }\nmodels.'openai/half'.input_price = 1";
    let models = models(settings, &[]).unwrap();
    let small = Usage { input: 1_000, output: 1_000, cache_read: 10_000, cache_write: 2_000 };
    for (name, usage, micro_usd) in [
        ("anthropic/claude-sonnet-4-5", small, Some(3_000 + 15_000 + 3_000 + 7_500)),
        ("anthropic/claude-haiku-5-5", Usage { input: 200_000, ..Usage::default() }, Some(100_000)),
        ("anthropic/claude-sonnet-4-5", Usage::default(), None),
        ("openrouter/anthropic/claude-sonnet-4.5", small, None),
        ("openai/priced", small, Some(15_000)),
        ("openai/half", small, None),
        ("ollama/any", small, Some(0)),
    ] {
        let cost = models.model(&ModelName::new(name)).cost_usd(usage);
        assert_eq!(cost.map(|usd| (usd * 1e6).round() as u64), micro_usd, "{name}");
    }
}

#[test]
fn settings_override_the_table() {
    let own = "models.claude-haiku-4-5 = { context_window = 9000, max_output = 5000, images = false }";
    for (settings, name, expected) in [
        ("", "anthropic/claude-haiku-4-5", (200_000, 50_000, true)),
        ("", "openrouter/anthropic/claude-sonnet-5.5", (1_000_000, 64_000, true)),
        ("", "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", (200_000, 50_000, true)),
        ("", "vertex/claude-haiku-4-5@20251001", (200_000, 50_000, true)),
        ("context_window = 20000", "anthropic/claude-haiku-4-5", (20_000, 5_000, true)),
        (own, "anthropic/claude-haiku-4-5", (9_000, 5_000, false)),
    ] {
        let model = models(settings, &[]).unwrap().model(&ModelName::new(name));
        assert_eq!((model.context_window, model.output_reserve(), model.images), expected);
    }
}

#[test]
fn every_key_is_known_to_be_secret() {
    let env = [&KEYS[..], &[("MINE", "dummy-key-3"), ("OPENAI_API_KEY", "dummy-key-0")]].concat();
    let models = models("providers.openai.api_key_env = 'MINE'", &env).unwrap();
    let mut secrets = models.secrets();
    secrets.sort();
    assert_eq!(secrets, ["dummy-key-0", "dummy-key-1", "dummy-key-2", "dummy-key-3"]);
    assert!(["MINE", "OPENAI_API_KEY"].iter().all(|name| models.key_variables().contains(&name.to_string())));
}
