#include <CLI/CLI.hpp>
#include <cstdio>
#include <system_error>

#include "base/files.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/agents.h"
#include "cli/audit.h"
#include "cli/bench.h"
#include "cli/cache.h"
#include "cli/commands.h"
#include "cli/manual.h"
#include "cli/models.h"
#include "cli/plan.h"
#include "cli/pull.h"
#include "cli/simulate.h"
#include "daemon/settings/values.h"

namespace hearth::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

int report(const Error& error, int exit_status) {
  static_cast<void>(std::fputs(fmt::format("hearth: {}\n", printable(error.message, "\n")).c_str(), stderr));
  return exit_status;
}

// Output that could not be written, as to a full disk, is a failure too.
int exit_status_of(const std::function<Status()>& action) {
  try {
    if (const Status status = action(); !status.ok()) {
      return report(status.error(), failure_status);
    }
  } catch (const std::system_error& failure) {
    return report({ErrorCode::io, failure.what()}, failure_status);
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return report(file_error("write", "the output"), failure_status);
  }
  return 0;
}

// Declares the commands, and runs the one that was chosen.
class CommandLine {
 public:
  CommandLine() : app_("A model server for coding agents: a session pays for a token once.", "hearth") {
    app_.set_version_flag("--version", "hearth " HEARTH_VERSION);
    app_.require_subcommand(0, 1);
    app_.allow_extras();
    app_.footer("Start with `hearth serve`, then try `hearth chat` and `hearth status`.");
    add_model_commands();
    add_sizing_commands();
    add_bench_command();
    add_ledger_commands();
    add_session_commands();
    add_cache_command();
    add_helper_commands();
  }

  int run(std::span<char*> words) {
    // What follows "--" is for the client that `launch` starts.
    const bool launches = words.size() > 1 && std::string_view(words[1]) == "launch";
    const auto own_end = launches ? std::ranges::find(words, std::string_view("--")) : words.end();
    launch_.arguments.assign(own_end == words.end() ? own_end : own_end + 1, words.end());
    try {
      app_.parse(static_cast<int>(own_end - words.begin()), words.data());
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : usage_status;
    }
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    if (const Status understood = check_words(chosen.empty() ? app_ : *chosen.front()); !understood.ok()) {
      return report(understood.error(), usage_status);
    }
    if (chosen.empty()) {
      fmt::print(stderr, "{}", app_.help());
      return usage_status;
    }
    if (const auto plain = plain_actions_.find(chosen.front()); plain != plain_actions_.end()) {
      return exit_status_of(plain->second);
    }
    const Result<settings::Settings> settings = settle(*chosen.front());
    if (!settings.ok()) {
      return report(settings.error(), usage_status);
    }
    log::set_level(settings->log_level);
    return exit_status_of([&] { return actions_.at(chosen.front())(*settings); });
  }

 private:
  using Action = std::function<Status(const settings::Settings&)>;
  using ClientAction = std::function<Status(const settings::Settings&, const Client&)>;

  Status check_words(const CLI::App& command) const {
    if (const std::vector<std::string> before = app_.remaining(); !before.empty() && &command != &app_) {
      return fail(ErrorCode::invalid, "put \"{}\" after the command, as in `hearth {} --help`", before.front(),
                  command.get_name());
    }
    std::vector<std::string> extras = command.remaining();
    std::erase(extras, "--");
    return extras.empty() ? Status() : unknown_word(extras.front(), command);
  }

  Result<settings::Settings> settle(const CLI::App& command) {
    HEARTH_ASSIGN(settings::Settings settings, settings::resolve(flags_));
    if (command.get_name() == "serve") {
      HEARTH_TRY(check_for_serving(settings));
    }
    const std::string name = tenant_name_.value_or(std::string(settings::default_tenant));
    const auto tenant = std::ranges::find(settings.tenants, name, &settings::Tenant::name);
    if (tenant == settings.tenants.end()) {
      return fail(ErrorCode::invalid, "--tenant: the settings file has no section [tenants.{}]", name);
    }
    tenant_ = *tenant;
    return settings;
  }

  static Error unknown_word(const std::string& word, const CLI::App& command) {
    std::vector<std::string> known;
    if (word.starts_with('-') || word == "help") {
      for (const CLI::Option* option : command.get_options()) {
        known.push_back(option->get_name());
      }
    }
    for (const CLI::App* subcommand : command.get_subcommands({})) {
      known.push_back(subcommand->get_name());
    }
    if (known.empty()) {
      return fail(ErrorCode::invalid, "{} does not take \"{}\"", command.get_name(), word);
    }
    const std::vector<std::string_view> choices(known.begin(), known.end());
    return fail(ErrorCode::invalid, "{} has no \"{}\"; did you mean {}?", command.get_name(), word,
                nearest_word(word.substr(0, word.find('=')), choices));
  }

  static bool takes_setting(std::string_view command, std::string_view flag) {
    const bool sizes_the_cache =
        flag == "model" || flag == "draft-model" || flag == "weights" || flag == "kv-type" || flag == "kv-memory";
    const bool shapes_the_engine =
        (sizes_the_cache && flag != "draft-model") || flag == "device" || flag == "gpu-math" || flag == "threads";
    return command == "serve" || command == "launch" || flag == "state-dir" || flag == "config" ||
           (command == "plan" && (sizes_the_cache || flag == "device" || flag == "context")) ||
           (command == "bench" && shapes_the_engine) || (command == "audit" && flag.starts_with("price-")) ||
           (command == "explain" && (flag == "model" || flag == "chat-format")) ||
           (command == "cache" && (flag.starts_with("embedding-") || flag == "response-cache-threshold"));
  }

  CLI::App& add_command(const std::string& name, const std::string& help, Action action) {
    CLI::App& command = *app_.add_subcommand(name, help);
    for (const settings::Description& setting : settings::descriptions()) {
      const std::string flag(setting.flag);
      if (takes_setting(name, flag)) {
        command
            .add_option_function<std::string>(
                "--" + flag, [this, flag](const std::string& value) { flags_[flag] = value; }, setting.help)
            ->type_name(std::string(setting.value_name))
            ->multi_option_policy(setting.repeatable ? CLI::MultiOptionPolicy::Join : CLI::MultiOptionPolicy::TakeLast);
      }
    }
    actions_[&command] = std::move(action);
    return command;
  }

  void add_sizing_commands() {
    CLI::App& plan =
        add_command("plan", "Count the sessions that fit in a given memory",
                    [this](const settings::Settings& settings) { return run_plan(settings, plan_, as_json_); });
    plan.footer(
        examples("hearth plan --model Qwen/Qwen3-1.7B --memory 16GiB --length p95\nhearth plan --model model.gguf "
                 "--gpu-memory 16GiB --length 64k"));
    plan.add_option("--memory", plan_.memory, "Memory for the weights and the KV cache together")
        ->type_name("SIZE")
        ->excludes("--kv-memory");
    plan.add_option("--gpu-memory", plan_.gpu_memory, "Plan for an NVIDIA card of this size; else for this machine's")
        ->type_name("SIZE")
        ->excludes("--memory");
    plan.add_option("--length", plan_.length, "A session's tokens, or the ledger's 95th percentile; else the context")
        ->type_name("TOKENS|p95");
    plan.add_option("--shared", plan_.shared, "How many of them are a head that all sessions share")
        ->type_name("TOKENS");
    plan.add_flag("--json", as_json_, "Print JSON");

    CLI::App& simulate = add_command("simulate", "Replay a trace through the eviction policies",
                                     [this](const settings::Settings&) { return run_simulate(simulate_, as_json_); });
    simulate.footer(examples("hearth simulate trace.jsonl.gz --capacity 512k"));
    simulate.add_option("trace", simulate_.trace, "JSON Lines, plain or gzipped; - for standard input")->required();
    simulate.add_option("--capacity", simulate_.capacity, "What the cache holds")->type_name("TOKENS")->required();
    simulate.add_option("--policy", simulate_.policy, "Else all three, side by side")->type_name("lru|learned|belady");
    simulate.add_flag("--no-token-types", simulate_.no_token_types,
                      "Hide heads, reasoning and abandoned branches from the policy");
    simulate.add_flag("--json", as_json_, "Print JSON");
  }

  void add_bench_command() {
    CLI::App& bench = add_command("bench", "Time the engine against this machine's limits, for a bug report",
                                  [this](const settings::Settings& settings) {
                                    // Only the flag counts: the model of the settings file may take minutes to load.
                                    bench_.uses_own_model = flags_.contains("model");
                                    return run_bench(settings, bench_, as_json_);
                                  });
    bench.footer(examples("hearth bench\nhearth bench --model model.gguf --tokens 1,300 --depths 64k"));
    bench.add_option("--shape", bench_.shape, "A few random layers of this model; else of each in turn")
        ->type_name(bench_shape_choices())
        ->excludes("--model");
    bench.add_option("--tokens", bench_.tokens, "The sizes of the steps; else 1,8,65,512,2048")
        ->type_name("TOKENS,...");
    bench.add_option("--depths", bench_.depths, "The tokens that come before a step; else 0,16k,128k")
        ->type_name("TOKENS,...");
    bench.add_flag("--json", as_json_, "Print JSON, with the time of every kernel");
  }

  // A command that acts for one tenant.
  CLI::App& add_client_command(const std::string& name, const std::string& help, const ClientAction& action) {
    CLI::App& command = add_command(name, help, [this, action](const settings::Settings& settings) {
      return action(settings, Client(settings.state_dir, tenant_));
    });
    command.add_option("--tenant", tenant_name_, "A tenant of the settings file; else default")->type_name("NAME");
    return command;
  }

  // One that prints data.
  CLI::App& add_query(const std::string& name, const std::string& help,
                      const std::function<Status(const Client&)>& query) {
    CLI::App& command = add_client_command(
        name, help, [query](const settings::Settings&, const Client& client) { return query(client); });
    command.add_flag("--json", as_json_, "Print JSON");
    return command;
  }

  static std::string problem_with_age(const std::string& text) {
    const Status checked = settings::check_age(text);
    return checked.ok() ? "" : printable(checked.error().message);
  }

  void add_model_commands() {
    add_command("serve", "Run the daemon; each flag is also a HEARTH_* variable and a key in config.toml", run_serve)
        .footer(examples("hearth serve --model Qwen/Qwen3-1.7B --context 32k\n"
                         "hearth serve --model big=Qwen/Qwen3-8B --model small=Qwen/Qwen3-0.6B --unload-after "
                         "30m\nHEARTH_CACHE_RETENTION=long hearth serve"));
    CLI::App& pull =
        add_command("pull", "Download a model, and print its path",
                    [this](const settings::Settings& settings) { return run_pull(settings, subject_, skips_check_); });
    pull.add_option("model", subject_, "owner/repo[:quantisation][@revision]; else the model that `serve` would take");
    pull.add_flag("--no-check", skips_check_, "Download it even if the built-in engine cannot run it");

    CLI::App& models = add_client_command(
        "models", "List the models that are configured, loaded and downloaded, or load or unload one",
        [this](const settings::Settings& settings, const Client& client) {
          return run_models(settings, client, action_, subject_, as_json_);
        });
    models.footer(examples("hearth models\nhearth models load Qwen/Qwen3-0.6B\nhearth models unload Qwen/Qwen3-0.6B"));
    models.add_option("action", action_, "What to do; else list")
        ->type_name("list|load|unload")
        ->check(CLI::IsMember({"list", "load", "unload"}).description(""));
    models.add_option("model", subject_, "A model's name; for load, also [NAME=]SOURCE of one that the daemon lacks");
    models.add_flag("--json", as_json_, "Print JSON");

    add_command("stop", "Stop the daemon, and wait until its sessions are on the disk",
                [](const settings::Settings& settings) {
                  return run_stop(Client(settings.state_dir, settings.tenants.front()));
                });
    CLI::App& logs = add_command(
        "logs", "Show the end of the daemon's log",
        [this](const settings::Settings& settings) { return run_logs(settings.state_dir, limit_, follows_); });
    logs.add_option("-n,--lines", limit_, "How many lines to show; else 30");
    logs.add_flag("-f,--follow", follows_, "Go on showing lines as they come");

    CLI::App& chat =
        add_client_command("chat", "Talk to the model, and see each turn's hit rate",
                           [this](const settings::Settings&, const Client& client) { return run_chat(client, chat_); });
    chat.add_option("--model", chat_.model, "Which model answers; else the default one")->type_name("NAME");
    chat.add_option("--system", chat_.system, "A system prompt");
    chat.add_option("--max-tokens", chat_.max_tokens, "The longest reply");
    chat.add_option("--temperature", chat_.temperature, "From 0 to 2; else the model's own");
  }

  void add_ledger_commands() {
    CLI::App& status =
        add_client_command("status", "Show the model, the cache and the latest requests",
                           [this](const settings::Settings& settings, const Client& client) {
                             return one_line_ ? run_status_line(client) : run_status(settings, client, as_json_);
                           });
    status.add_flag("--json", as_json_, "Print JSON");
    status.footer(examples("tmux set status-right '#(hearth status --line)'"))
        ->add_flag("--line", one_line_, "Print one line, for a status bar");
    add_query("top", "Watch sessions, prefill and the cache live",
              [this](const Client& client) { return run_top(client, as_json_); });

    CLI::App& explain = add_client_command("explain", "Show where and why a request missed the cache",
                                           [this](const settings::Settings& settings, const Client& client) {
                                             return run_explain(settings, client, subject_, as_json_);
                                           });
    explain.footer(examples("hearth explain\nhearth explain req_4f1c"));
    explain.add_option("request", subject_, "The request's id, or its first characters; else the latest miss");
    explain.add_flag("--json", as_json_, "Print JSON");

    CLI::App& report = add_query("report", "Sum up the ledger, with advice",
                                 [this](const Client& client) { return run_report(client, report_, as_json_); });
    report.footer(examples("hearth report --by cause --since 7d\nhearth report --by session --csv > sessions.csv"));
    report.add_option("--by", report_.by, "How to group requests; else by day")->type_name("day|session|model|cause");
    report.add_option("--since", report_.since, "How far back to look; else 30d")->type_name("DURATION");
    report.add_flag("--csv", report_.as_csv, "Print CSV")->excludes("--json");

    CLI::App& audit = add_command("audit", "Find what was paid for twice in the logs of Claude Code, Codex and Pi",
                                  [this](const settings::Settings& settings) {
                                    audit_.flags = flags_;
                                    return run_audit(settings, audit_, as_json_);
                                  });
    audit.footer(examples("hearth audit\nhearth audit ~/.claude/projects --price-list prices.json --csv"));
    audit.add_option("path", audit_.paths, "Logs, or folders of them; else the agents' usual folders");
    audit.add_flag("--json", as_json_, "Print JSON");
    audit.add_flag("--csv", audit_.as_csv, "Print CSV")->excludes("--json");

    add_client_command(
        "dashboard", "Open the dashboard, signed in",
        [this](const settings::Settings&, const Client& client) { return run_dashboard(client, print_only_); })
        .add_flag("--print", print_only_, "Print its address, which holds the key");
  }

  void add_session_commands() {
    add_query("sessions", "List sessions, the latest first", [this](const Client& client) {
      return run_sessions(client, limit_, as_json_);
    }).add_option("-n,--limit", limit_, "How many to show; else 30");

    CLI::App& session =
        add_query("session", "Show a session's turns, misses and repairs, or act on it", [this](const Client& client) {
          return action_.empty() ? run_session(client, subject_, as_json_)
                                 : run_session_action(client, subject_, action_, argument_, as_json_);
        });
    session.footer(
        examples("hearth session 7j0m\nhearth session 7j0m pin 8h\nhearth session 7j0m export > session.json"));
    session.add_option("id", subject_, "The session's id, or its first characters")->required();
    session.add_option("action", action_, "What to do with it")->type_name("pin|unpin|fork|export|delete");
    session.add_option("argument", argument_,
                       "For pin, how long (else 24h); for fork, a breakpoint, a request or a count of messages");

    add_query("import", "Make a session from an export, and print its id",
              [this](const Client& client) { return run_import(client, subject_, as_json_); })
        .add_option("file", subject_, "A JSON file, or - for standard input")
        ->required();

    CLI::App& prune =
        add_query("prune", "Erase the text and KV of old sessions that are not pinned",
                  [this](const Client& client) { return run_prune(client, older_than_, dry_run_, as_json_); });
    prune.footer(examples("hearth prune --older-than 7d --dry-run"));
    prune.add_option("--older-than", older_than_, "How long a session must have been unused; else 30d")
        ->type_name("DURATION")
        ->check(problem_with_age);
    prune.add_flag("--dry-run", dry_run_, "Only count them");
  }

  void add_cache_command() {
    CLI::App& cache = add_command("cache", "Look into the response cache, invalidate replies, or choose its threshold",
                                  [this](const settings::Settings& settings) {
                                    cache_.tenant = tenant_name_;
                                    return run_cache(settings, cache_, as_json_);
                                  });
    cache.footer(
        examples("hearth cache hits\nhearth cache invalidate --tag docs-v1\n"
                 "hearth cache calibrate pairs.csv --error-rate 1%"));
    cache.add_option("action", cache_.action, "What to do; hits shows both questions of each semantic hit")
        ->type_name("list|stats|hits|invalidate|calibrate")
        ->check(CLI::IsMember({"list", "stats", "hits", "invalidate", "calibrate"}).description(""))
        ->required();
    cache.add_option("subject", cache_.subject, "An entry's id; for calibrate, labelled pairs in JSON Lines or CSV");
    cache.add_option("--id", cache_.choice.id, "Only the entry whose id begins so");
    cache.add_option("--tag", cache_.choice.tag, "Only entries with this tag");
    cache.add_option("--older-than", cache_.choice.older_than, "Only entries stored this long ago")
        ->type_name("DURATION")
        ->check(problem_with_age);
    cache.add_option("--tenant", tenant_name_, "Only this tenant's entries")->type_name("NAME");
    cache.add_flag("--all", cache_.choice.all, "Invalidate every entry");
    cache.add_option("-n,--limit", cache_.limit, "How many to show; else 30");
    cache.add_option("--error-rate", cache_.error_rate, "The share of differing pairs that may be answered; else 1%")
        ->type_name("SHARE");
    cache.add_flag("--json", as_json_, "Print JSON");
  }

  void add_helper_commands() {
    CLI::App& launch = add_client_command("launch", "Run a coding agent against hearth, starting the daemon if need be",
                                          [this](const settings::Settings& settings, const Client& client) {
                                            ask_about_default_model(settings, client);
                                            launch_.serve_flags = flags_;
                                            return run_launch(client, launch_);
                                          });
    launch.footer(examples("hearth launch claude\nhearth launch codex --context 64k -- exec 'Fix the tests'"));
    launch.add_option("client", launch_.client, "Its own arguments follow --")->type_name(agent_choices())->required();
    launch.add_flag("--print", launch_.print_only, "Print the settings and the command instead");

    add_command("backup", "Copy the sessions, the ledger and the cached replies, even while serving",
                [this](const settings::Settings& settings) { return run_backup(settings.state_dir, subject_); })
        .footer(examples("hearth backup ~/hearth-backup\nhearth serve --state-dir ~/hearth-backup"))
        ->add_option("folder", subject_, "A new or empty folder")
        ->required();

    // These three work even when the settings are wrong.
    CLI::App& doctor = add_command("doctor", "Check the set-up, and say what to mend", nullptr);
    doctor.add_flag("--json", as_json_, "Print JSON");
    doctor.add_flag("--repair", repairs_, "Save what can be read of a damaged database, and keep the damaged file");
    plain_actions_[&doctor] = [this] { return run_doctor(settings::resolve(flags_), repairs_, as_json_); };
    CLI::App* completions = app_.add_subcommand("completions", "Print a shell's completions");
    completions->footer(examples("source <(hearth completions bash)"));
    completions->add_option("shell", subject_, "The shell")->type_name("bash|zsh|fish")->required();
    plain_actions_[completions] = [this] { return print(write_completions(subject_, describe())); };
    plain_actions_[app_.add_subcommand("man", "Print the man page")] = [this] {
      return print(write_man_page(HEARTH_VERSION, describe()));
    };
  }

  static Status print(const Result<std::string>& written) {
    HEARTH_ASSIGN(const std::string text, written);
    fmt::print("{}", text);
    return {};
  }

  static std::string examples(std::string_view commands) {
    std::string text = "Examples:";
    for (const std::string_view command : split(commands, '\n')) {
      text += fmt::format("\n  {}", command);
    }
    return text;
  }

  [[nodiscard]] std::vector<CommandDescription> describe() const {
    std::vector<CommandDescription> commands;
    for (const CLI::App* command : app_.get_subcommands({})) {
      CommandDescription& described =
          commands.emplace_back(command->get_name(), command->get_description(), command->get_footer());
      for (const CLI::Option* option : command->get_options()) {
        described.options.push_back({option->get_name(),
                                     option->get_items_expected_max() == 0 ? "" : option->get_type_name(),
                                     option->get_description()});
      }
    }
    return commands;
  }

  CLI::App app_;
  std::map<const CLI::App*, Action> actions_;
  std::map<std::string, std::string> flags_;
  std::optional<std::string> tenant_name_;
  settings::Tenant tenant_;
  PlanOptions plan_;
  BenchOptions bench_{.version = HEARTH_VERSION};
  CacheOptions cache_;
  SimulateOptions simulate_;
  std::map<const CLI::App*, std::function<Status()>> plain_actions_;
  std::string subject_;
  std::string action_;
  std::string argument_;
  std::string older_than_ = "30d";
  bool one_line_ = false;
  bool print_only_ = false;
  bool dry_run_ = false;
  bool repairs_ = false;
  bool follows_ = false;
  ReportOptions report_;
  AuditOptions audit_;
  LaunchOptions launch_;
  unsigned limit_ = 30;
  bool as_json_ = false;
  bool skips_check_ = false;
  ChatOptions chat_;
};

}  // namespace
}  // namespace hearth::cli

int main(int argc, char** argv) {
  return hearth::cli::CommandLine().run({argv, static_cast<std::size_t>(argc)});
}
