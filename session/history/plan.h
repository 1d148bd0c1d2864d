#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "session/format/chat_model.h"
#include "session/history/match.h"
#include "session/history/provider.h"
#include "session/types/policy.h"

namespace hearth::session {

struct PlanOptions {
  Identity identity;
  Stability stability = Stability::append;
  AppendSummaries append_summaries = AppendSummaries::never;
  PromptSettings settings;
  std::string user_agent;                     // The client's name in that header, without its version.
  std::optional<std::uint32_t> reply_tokens;  // The reply may be so long, if the client has set a limit.
  std::string reply_note;                     // a system turn for this reply alone
  std::uint32_t context_tokens = 0;
  // How many leading tokens the backend could resume from. Unset, whatever the session has paid for is assumed to be.
  std::function<std::uint32_t(TokenSpan)> cached_prefix;
  bool needs_checkpoints = false;  // as in `BackendInfo`
  const Provider* provider = nullptr;
  bool rebases = false;     // The request is rendered afresh, even if a repair would pay.
  bool counts_all = false;  // Even a prompt that is far too long is tokenised, because its size is what was asked for.
};

struct Breakpoint {
  std::uint32_t position = 0;
  Duration ttl{};
};

// What the repairs of one request did.
struct Repairs {
  std::vector<std::string> kinds;
  std::uint32_t update_tokens = 0;
  // Without the repairs, the tokens [from, to) would be computed again.
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint32_t fresh_computed = 0;  // This is what a fresh render would have computed. No saving can be more.
};

// One way to put a request before the model.
struct Rendering {
  EntryRef tip;   // the last entry before the reply
  Tokens prompt;  // the tip's branch, then the reply's opening
  tools::ReplySyntax syntax;
  std::vector<Breakpoint> breakpoints;  // the client's own, in order
  std::uint32_t expected_cached = 0;
  Repairs repairs;
  std::optional<HeadSample> head_sample;
  std::optional<Error> refusal;       // If it is set, the format cannot write this conversation.
  std::uint32_t stable_head_end = 0;  // where the varying part of a new head begins

  [[nodiscard]] std::uint32_t computed() const { return static_cast<std::uint32_t>(prompt.size()) - expected_cached; }
};

// The prompt for one request, and how it came about. Making a plan changes nothing.
struct Plan : Rendering {
  Match match;
  std::string session;
  std::string_view obstacle;       // Why a repair of the whole past would not have been faithful, if so.
  std::string_view rebase_reason;  // Why a faithful repair did not pay, if so.
  // The request asks for a summary, and was put after the session that it is about. Its reply may call no tool, and
  // the session does not go on from it.
  bool is_summary = false;
  bool rebase_is_near = false;  // The repair stands, but will not for many more turns.
};

[[nodiscard]] std::string new_session_id();

// Repairs the matched branch if that is faithful and pays, and otherwise renders the request afresh.
[[nodiscard]] Plan make_plan(History& history, const ChatModel& model, const IndexedConversation& request,
                             const PlanOptions& options);

}  // namespace hearth::session
