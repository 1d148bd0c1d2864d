#include "daemon/settings/settings.h"

#include <doctest/doctest.h>

#include "base/files.h"
#include "base/text.h"
#include "tests/support/temp_folder.h"

namespace hearth::settings {
namespace {

using namespace std::chrono_literals;

struct Home {
  testing::TempFolder folder;
  Environment environment{{{"HOME", folder.path().string()}}};

  void write_config(std::string_view content) const {
    std::filesystem::create_directories(folder.path() / ".config/hearth");
    REQUIRE(write_file_atomically(folder.path() / ".config/hearth/config.toml", content).ok());
  }
};

void check_refused(const Result<Settings>& settings, std::string_view words) {
  REQUIRE_FALSE(settings.ok());
  INFO(settings.error().message);
  CHECK(contains(settings.error().message, words));
}

TEST_CASE("llama-server's flags are split as in a shell, and nothing but ~/ is expanded") {
  using Words = std::vector<std::string>;
  Home home;
  const auto words_of = [&](const char* text) { return resolve({{"llama-args", text}}, home.environment)->llama_args; };
  CHECK(words_of(R"( -ot 'blk\.(1|2)\..*=CPU'  --x "a \"b\" \d" '' c\ d $(e) *)") ==
        Words{"-ot", R"(blk\.(1|2)\..*=CPU)", "--x", R"(a "b" \d)", "", "c d", "$(e)", "*"});
  CHECK(words_of("--lora ~/a.gguf '~/b'") == Words{"--lora", home.folder.path() / "a.gguf", "~/b"});
  home.write_config(
      "[models.a]\r\nmodel = 'x/y'\r\nengine = 'Llama'\r\nllama_args = '''\r\n-ngl 9 \\\r\n  -fa on\r\n'''\r\n");
  const ModelSettings model = resolve({}, home.environment)->models.front();
  CHECK(model.engine == EngineChoice::llama);
  CHECK(model.llama_args == Words{"-ngl", "9", "-fa", "on"});
}

TEST_CASE("--draft-model serves the default model alone, and is refused where it could not work") {
  Home home;
  home.write_config(
      "[models.a]\nmodel = 'x/a'\n[models.b]\nmodel = 'x/b'\n[models.c]\nmodel = 'x/c'\ndraft_model = 'x/own'");
  const std::vector<ModelSettings> models = resolve({{"draft-model", "x/small"}}, home.environment)->models;
  CHECK(models[0].draft_source == "x/small");
  CHECK(models[1].draft_source.empty());
  CHECK(models[2].draft_source == "x/own");
  check_refused(resolve({{"engine", "llama"}}, home.environment), "--draft-model is set for c, but llama-server");
  check_refused(resolve({{"speculation", "off"}}, home.environment), "--speculation is off");
  for (const char* upstream : {"vllm=http://127.0.0.1:1", "openai=http://127.0.0.1:1/v1"}) {
    check_refused(resolve({{"draft-model", "x/small"}, {"upstream", upstream}}, home.environment),
                  "--draft-model is set, but an upstream");
  }
}

TEST_CASE("a client's section adds rows to the table, and a mistake in it is named") {
  Home home;
  home.write_config("[clients.acme]\r\nOwned-Tags = [\" <status> \", \"clock\"]\r\npruned_results = \"[Gone: *]\"\r\n");
  const session::ClientTable clients(resolve({}, home.environment)->policy.client_facts);
  CHECK(clients.find(session::Habit::owned_tags, "status")->client == "acme");
  CHECK(clients.matches(session::Habit::pruned_results, "[gone: 12 lines]"));
  CHECK(!clients.matches(session::Habit::pruned_results, "[gone: 12 lines] but not all"));
  CHECK(clients.matches(session::Habit::owned_tags, "system-reminder"));

  for (const auto& [content, words] : {
           std::pair("[clients.acme]\nowned_tag = \"a\"",
                     ":2: owned_tag: a client has no such key; did you mean owned_tags?"),
           std::pair("[clients.acme]\npruned_results = \"*\"", "would match everything"),
           std::pair("[clients.acme]\nowned_tags = \"a, b\"", "is not the name of a tag"),
           std::pair("[clients]\nowned_tags = \"a\"", "[clients.NAME]"),
       }) {
    home.write_config(content);
    check_refused(resolve({}, home.environment), words);
  }
}

constexpr std::string_view three_models = R"(
context = 8192
[models.big]
model = "Qwen/Qwen3-8B"
temperature = 0.2
[models."qwen3.5"]
model = "./small"
Aliases = ["*haiku*", "mini"]
context = "2k"
unload-after = "5m"
[models.claude]
upstream = "anthropic"
)";

TEST_CASE("a model's section adds to the settings that hold for all, and --model chooses the default") {
  Home home;
  home.write_config(three_models);
  const std::vector<ModelSettings> models = resolve({}, home.environment)->models;
  REQUIRE(models.size() == 3);
  CHECK(models[0].name == "big");
  CHECK(models[0].local.context_tokens == 8192);
  CHECK(models[0].sampling.temperature == 0.2F);
  CHECK(models[1].source == home.folder.path() / ".config/hearth/./small");
  CHECK(models[1].aliases == std::vector<std::string>{"*haiku*", "mini"});
  CHECK(models[1].local.context_tokens == 2048);
  CHECK(models[1].unload_after == 5min);
  CHECK(models[2].is_hosted());

  const auto flagged = resolve({{"model", "qwen3.5\nbig=Qwen/Qwen3-4B\nnew = a/b\n./c=d"}}, home.environment)->models;
  REQUIRE(flagged.size() == 5);
  CHECK(flagged[0].source == models[1].source);
  CHECK((flagged[1].source == "Qwen/Qwen3-4B" && flagged[1].sampling.temperature == 0.2F));
  CHECK((flagged[2].name == "new" && flagged[2].source == "a/b"));
  CHECK((flagged[3].name.empty() && flagged[3].source == "./c=d"));
}

TEST_CASE("--upstream serves the first model, or is the default model by itself") {
  const Home home;
  const auto models_for = [&](const char* upstream, const char* listed) {
    return resolve({{"upstream", upstream}, {"model", listed}}, home.environment)->models;
  };
  const auto tokens = models_for("vllm=http://a", "big=a/b\nc/d");
  CHECK((tokens.size() == 2 && tokens[0].upstreams.size() == 1 && tokens[1].upstreams.empty()));
  const auto told = models_for("anthropic", "claude-big-1");
  CHECK((told.size() == 1 && told[0].is_hosted() && told[0].source == "claude-big-1"));
  const auto beside = models_for("anthropic", "small=a/b");
  CHECK((beside.size() == 2 && beside[0].is_hosted() && beside[1].upstreams.empty()));
}

TEST_CASE("a vendor's key goes to no other model's server") {
  Home home;
  home.environment.variables["OPENAI_API_KEY"] = "secret";
  home.write_config("[models.other]\nupstream = \"openai=https://other.example\"\n[models.gpt]\nupstream = \"openai\"");
  const std::vector<ModelSettings> models = resolve({}, home.environment)->models;
  CHECK(models.at(0).upstreams.at(0).key.empty());
  CHECK(models.at(1).upstreams.at(0).key == "secret");
}

TEST_CASE("a mistake in a model's section is named") {
  Home home;
  for (const auto& [content, words] : {
           std::pair("[models.a]\nmodel = \"a/b\"\ncontxt = 4",
                     ":3: contxt: a model has no such key; did you mean context?"),
           std::pair("[models.a]\nmodel = \"a/b\"\nport = 4", "goes above the first section"),
           std::pair("[models.a]\ncontext = 4", "the model a needs model = "),
           std::pair("[models.qwen3.5]\nmodel = \"a/b\"", "a name with a dot needs quotes"),
           std::pair("[models.a]\nmodel = \"a/b\"\ntop_p = 95", "is not a number from 0 to 1"),
           std::pair("[models.a]\nupstream = \"openai\"\ntop_p = 0.9", "the client's own sampling settings"),
           std::pair("[models.a]\nmodel = \"a/b\"\n[models.A]\nmodel = \"c/d\"", ":3: two models are called A"),
           std::pair("model = \"a=\"", "a= needs a hub name"),
           std::pair("[[models]]\nmodel = \"a/b\"", "as in [models.NAME]"),
       }) {
    home.write_config(content);
    check_refused(resolve({}, home.environment), words);
  }
}

TEST_CASE("the manual lists every key of a client's section") {
  const std::string manual = *read_file(std::filesystem::path(SETTINGS_MANUAL).replace_filename("client-table.md"));
  for (std::size_t index = 0; index < session::habit_count; ++index) {
    CHECK(contains(manual, "`" + std::string(name_of(static_cast<session::Habit>(index))) + "`"));
  }
}

TEST_CASE("with nothing given, the defaults hold") {
  Home home;
  const Settings settings = *resolve({}, home.environment);
  CHECK(settings.models.at(0).source.empty());
  CHECK(settings.state_dir == home.folder.path() / ".local/state/hearth");
  CHECK(settings.port == 7432);
  CHECK(settings.local.threads == 0);
  CHECK(settings.policy.stability == session::Stability::append);
  CHECK(settings.chat_format == "auto");
  CHECK(settings.keep_alive == 10s);
  CHECK(settings.log_level == log::Level::info);
  CHECK(settings.local.weights == engine::WeightMode::q8);
  home.environment.variables["XDG_STATE_HOME"] = "/var/lib";
  CHECK(resolve({}, home.environment)->state_dir == "/var/lib/hearth");
}

TEST_CASE("a flag outranks a variable, which outranks the file") {
  Home home;
  home.write_config("port = 1\nthreads = 1\ncontext = 1\n");
  home.environment.variables.insert(
      {{"HEARTH_PORT", "2"}, {"HEARTH_THREADS", "2"}, {"HEARTH_CONTEXT", ""}, {"HEARTH_PROT", "9"}});
  const Settings settings = *resolve({{"port", "3"}}, home.environment);
  CHECK(settings.port == 3);
  CHECK(settings.local.threads == 2);
  CHECK(settings.local.context_tokens == 1);
}

TEST_CASE("a file may be written as people and Windows write it") {
  const Home home;
  home.write_config(
      "\xef\xbb\xbfState-Dir = '~/state'\r\nkv_memory = ' 2 gib'\r\nweights = 'Stored'\r\nLOG_LEVEL = 'ERROR'\r\n"
      "context = '32,768'\r\nprice-input = '$3'\r\nprice_cache_read = 0.3\r\nkeep_alive = 2\r\nmodel = './m'");
  const Settings settings = *resolve({}, home.environment);
  CHECK(settings.state_dir == home.folder.path() / "state");
  CHECK(settings.local.kv_memory_bytes == 2'147'483'648);
  CHECK(settings.local.weights == engine::WeightMode::stored);
  CHECK(settings.log_level == log::Level::error);
  CHECK(settings.local.context_tokens == 32768);
  CHECK(settings.policy.prices.usual.input == 3);
  CHECK(settings.policy.prices.usual.cache_read == 0.3);
  CHECK(settings.keep_alive == 2s);
  CHECK(settings.models.at(0).source == home.folder.path() / ".config/hearth/./m");
}

TEST_CASE("a mistake in the file is named with its line") {
  const Home home;
  const auto with = [&](const std::string& line) {
    home.write_config("api_key = 'k'\n" + line);
    return resolve({}, home.environment);
  };
  check_refused(with("kv_memroy = 1"), "config.toml:2: kv_memroy is not a setting; did you mean kv_memory?");
  check_refused(with("context_length = 1"), "did you mean context?");
  check_refused(with("stability = 'exakt'"), ":2: stability: 'exakt' is not one of append|exact; did you mean exact?");
  check_refused(with("kv_memory = 512MiB"), ":2: not valid TOML");
  check_refused(with("kv_memory = 512"), "needs a unit");
  check_refused(with("api-key = 'j'"), "already set");
  check_refused(with("[server]\nport = 1"), ":2: 'server' is a section");
  check_refused(with("port = true"), "must be a number or text");
}

TEST_CASE("retention is a word or a duration, and Pi's variable stands in for it") {
  Home home;
  CHECK(resolve({}, home.environment)->policy.retention == 5min);
  home.environment.variables["PI_CACHE_RETENTION"] = "long";
  CHECK(resolve({}, home.environment)->policy.retention == 24h);
  home.write_config("cache_retention = '90m'");
  CHECK(resolve({}, home.environment)->policy.retention == 90min);
  home.environment.variables["HEARTH_CACHE_RETENTION"] = "NONE";
  CHECK(resolve({}, home.environment)->policy.retention == 0s);
  check_refused(resolve({{"cache-retention", "forever"}}, home.environment),
                "--cache-retention: 'forever' is not a retention; use none, short (5m), long (24h)");
}

TEST_CASE("a disk cache of 0 is off, not automatic") {
  const Home home;
  CHECK_FALSE(resolve({}, home.environment)->disk_cache.has_value());
  CHECK(resolve({{"disk-cache", "0"}}, home.environment)->disk_cache == 0U);
}

TEST_CASE("the age at which text is erased needs a unit if it could be meant as days") {
  const Home home;
  check_refused(resolve({{"keep-text", "30"}}, home.environment), "--keep-text: '30' needs a unit, as in 30d");
  CHECK(resolve({{"keep-text", "30s"}}, home.environment)->keep_text == 30s);
  CHECK(resolve({{"keep-text", "86400"}}, home.environment)->keep_text == 24h);
}

TEST_CASE("an allowed host may be pasted from an address bar") {
  const Home home;
  home.write_config("allow_host = ['a', 'b:8443', 'https://c/', 'http://d:80/v1', '[fd00::1]:80', 'fd00::2']");
  const std::vector<std::string> hosts{"a", "b", "c", "d", "fd00::1", "fd00::2"};
  CHECK(resolve({}, home.environment)->allowed_hosts == hosts);
}

TEST_CASE("a model in the file is a path from the file's folder if there is one, and else a hub name") {
  const Home home;
  home.write_config("model = 'models/small'");
  CHECK(resolve({}, home.environment)->models.at(0).source == "models/small");
  const std::filesystem::path folder = home.folder.path() / ".config/hearth/models/small";
  std::filesystem::create_directories(folder);
  CHECK(resolve({}, home.environment)->models.at(0).source == folder);
}

TEST_CASE("tenants have keys and priorities, and divide the promises") {
  const Home home;
  const auto with = [&](const std::string& sections) {
    home.write_config("api_key = 'k'\n" + sections);
    return resolve({}, home.environment);
  };
  const auto tenants =
      with("[tenants.ci]\nkey = 'c'\npriority = 'LOW'\nshare = '20%'\n[tenants.lab]\nkey = 'l'")->tenants;
  REQUIRE(tenants.size() == 3);
  CHECK(tenants[0].name == "default");
  CHECK(tenants[0].policy.share == doctest::Approx(0.4));
  CHECK(tenants[1].policy.priority == engine::Priority::low);
  CHECK(tenants[1].policy.share == doctest::Approx(0.2));
  CHECK(tenants[2].key == "l");

  check_refused(with("[tenants.ci]\nshare = 0.5"), ":2: the tenant ci needs a key");
  check_refused(with("[tenants.ci]\nkey = 'k'"), "default and ci have the same key");
  check_refused(with("[tenants.ci]\nkey = 'c'\nshare = 20"), ":4: share: '20' is not a share");
  check_refused(with("[tenants.ci]\nkey = 'c'\nport = 1"), ":4: port: a tenant has only");
  check_refused(with("[tenants.ci]\nkey = 'c'\nshare = 0.6\n[tenants.default]\nshare = 0.6"), "add up to 120%");
  check_refused(with("[tenants]\nci = 'c'"), ":3: each tenant needs a section");
}

TEST_CASE("a bad flag or variable is named") {
  Home home;
  check_refused(resolve({{"port", "70000"}}, home.environment), "--port: 70000 is too large");
  check_refused(resolve({{"device", "tpu"}}, home.environment), "--device");
  check_refused(resolve({{"price-output", "nan"}}, home.environment), "--price-output");
  check_refused(resolve({{"keep-alive", "0"}}, home.environment), "too short");
  check_refused(resolve({{"api-key", "a\nb"}}, home.environment), "ASCII without spaces");
  check_refused(resolve({{"config", "~/absent.toml"}}, home.environment), "absent.toml");
  check_refused(resolve({}, Environment{}), "HOME is not set");
  home.environment.variables["HEARTH_THREADS"] = "-1";
  check_refused(resolve({}, home.environment), "HEARTH_THREADS: '-1'");
}

TEST_CASE("the manual lists every flag") {
  const std::string manual = *read_file(SETTINGS_MANUAL);
  for (const Description& description : descriptions()) {
    const std::string flag = fmt::format("`--{}", description.flag);
    CHECK_MESSAGE((contains(manual, flag + "`") || contains(manual, flag + " ")), description.help);
  }
}

}  // namespace
}  // namespace hearth::settings
