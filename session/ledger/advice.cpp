#include "session/ledger/advice.h"

#include "base/text.h"
#include "base/units.h"
#include "session/history/match.h"
#include "session/history/rebase.h"

namespace hearth::session {
namespace {

class Adviser {
 public:
  Adviser(History& history, const LedgerRow& row, const std::optional<Circumstances>& circumstances)
      : history_(history), row_(row), circumstances_(circumstances) {
    const auto session = history.ledger().session(row.tenant, row.session);
    client_ = session.ok() && !session->client.empty() ? session->client : "the client";
    is_exact_ = row.stability.value_or(session.ok() ? session->stability : Stability::append) == Stability::exact;
  }

  [[nodiscard]] std::string run() const {
    switch (row_.cause) {
      case Cause::system_changed:
      case Cause::tools_changed:
        return for_a_changed_head();
      case Cause::messages_changed:
        return for_changed_messages();
      case Cause::model_changed:
        return "A KV cache belongs to one model. Change models between sessions rather than inside one.";
      case Cause::settings_changed:
        return "Keep --weights, --chat-format, --stability, thinking and cache_salt the same for the length of a "
               "session.";
      case Cause::compacted:
        return for_a_compaction();
      case Cause::rebased:
        return for_a_rebase();
      case Cause::expired:
        return for_an_expired_lease();
      case Cause::evicted:
        return circumstances_ && !circumstances_->has_disk_tier
                   ? "The disk cache is off. With --disk-cache, sessions survive a full cache and a restart."
                   : "Give the cache more room with --disk-cache or --kv-memory. A cache breakpoint makes the lease a "
                     "promise that other sessions cannot break.";
      case Cause::no_checkpoint:
        return "This model resumes only where its state was saved. A cache breakpoint saves it at the place that "
               "you go back to, and a larger --kv-memory or --disk-cache keeps more such places.";
      case Cause::damaged:
        return "hearth has dropped the file and computed its tokens again. If this recurs, check the disk, and that "
               "nothing cleans the folder kv in the state folder.";
      case Cause::rerouted:
        return "The server that held the session was out of use. `hearth status` shows each upstream's faults.";
      case Cause::upstream:
        return for_an_upstream();
      default:
        return "";
    }
  }

 private:
  [[nodiscard]] bool is_from(std::string_view kind) const { return row_.upstream.starts_with(kind); }
  [[nodiscard]] bool is_hosted() const { return is_from("anthropic") || is_from("openai"); }

  [[nodiscard]] std::string for_a_changed_head() const {
    if (is_exact_) {
      return "Stability `append` turns most such changes into a short update. This request ran under `exact`.";
    }
    if (contains(row_.reason, doubt::another_agent)) {
      return fmt::format(
          "This is a change of mode or a side request, such as a summary, for which {} sends other instructions. The "
          "model has to read the history under those. The earlier branch stays cached.",
          client_);
    }
    if (contains(row_.reason, doubt::no_evidence) || contains(row_.reason, doubt::several_fit)) {
      return fmt::format(
          "hearth repairs a conversation only when it is sure which one it is. It will be once {} sends back a reply "
          "as hearth gave it. A session header such as x-session-id keeps conversations that open alike apart.",
          client_);
    }
    return "An update could have misled the model here, so hearth had it read the new text instead. Make such changes "
           "between sessions, or say them in a new message.";
  }

  [[nodiscard]] std::string for_changed_messages() const {
    if (contains(row_.reason, "not repaired")) {
      return fmt::format("What {} withdraws leaves the model's context at once, unless it was pruned to save room.",
                         client_);
    }
    return fmt::format(
        "The past was edited, and hearth obeyed. A correction sent as a new message keeps the cache. If you edited "
        "nothing, {} rewrote its own history{}.",
        client_, is_exact_ ? "; stability `append` repairs the usual ways of doing so" : "");
  }

  [[nodiscard]] std::string for_a_compaction() const {
    const EntryRef previous = history_.find(row_.previous_entry);
    if (is_hosted()) {
      return fmt::format("A provider has to read the history anew each time that {} compacts it.", client_);
    }
    if (previous && circumstances_ && previous->end() < circumstances_->context_tokens / 2) {
      return fmt::format(
          "The context is not the limit: {} shortened the history at {} of {} tokens. If you did not ask for that, "
          "raise its own limit{}.",
          client_, format_count(previous->end()), format_count(circumstances_->context_tokens),
          client_ == "aider" ? ", --max-chat-history-tokens" : " on the history");
    }
    return fmt::format("Compaction rewrites the history. A larger --context, told to {} too, makes it rarer.", client_);
  }

  [[nodiscard]] std::string for_a_rebase() const {
    if (row_.reason == rebase_reason::overflow || row_.reason == rebase_reason::crowding) {
      return "Old text was dropped to make room. A larger --context makes that rarer.";
    }
    if (row_.reason == rebase_reason::no_room_for_summary) {
      return "A summary is appended to its session if 4,096 tokens of the context are free. Tell the client of a "
             "smaller context than the model has, so that it compacts sooner.";
    }
    return "Reading the conversation afresh was better than repairing it, and no setting would have saved these "
           "tokens.";
  }

  [[nodiscard]] std::string for_an_expired_lease() const {
    if (!row_.upstream.empty() && !is_hosted()) {
      return for_an_upstream();
    }
    if (circumstances_ && circumstances_->retention >= std::chrono::hours(1)) {
      return is_hosted() ? "The session was idle for longer than the provider keeps a prompt."
                         : "The session was idle for longer than its lease. `hearth session ID pin` keeps one for as "
                           "long as you say, and a larger --disk-cache keeps idle ones longer.";
    }
    return "The session's lease had run out. Long retention (--cache-retention long) keeps sessions for up to 24 "
           "hours.";
  }

  [[nodiscard]] std::string for_an_upstream() const {
    if (is_from("llama")) {
      return "llama-server forgets a session when it restarts or needs the slot. Run it with --slot-save-path FOLDER, "
             "and hearth saves and restores sessions there.";
    }
    return is_hosted()
               ? "Check that no gateway on the way strips cache breakpoints or spreads a session over accounts. A "
                 "provider also caches no prompt below its model's minimum length."
               : "Check the upstream's cache size, and that no gateway on the way spreads a session over servers.";
  }

  History& history_;
  const LedgerRow& row_;
  const std::optional<Circumstances>& circumstances_;
  std::string client_;
  bool is_exact_ = false;
};

}  // namespace

std::string advice_for(History& history, const LedgerRow& row, const std::optional<Circumstances>& circumstances) {
  return Adviser(history, row, circumstances).run();
}

}  // namespace hearth::session
