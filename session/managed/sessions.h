#pragma once

#include <span>
#include <stop_token>

#include "session/models/session_caches.h"
#include "session/turn/pipeline.h"

namespace hearth::session {

// A session as its client would send it whole.
struct Snapshot {
  SessionRecord record;
  SessionSettings settings;
  EntryRef tip;
  Conversation conversation;
};

[[nodiscard]] Result<Snapshot> load_snapshot(History& history, std::string_view tenant, std::string_view id);
// The messages of the branch that ends at `tip`, without hearth's updates.
[[nodiscard]] std::vector<Message> messages_of(const Entry& tip);

// Refuses a system message at the very start of a session, where it would be a part of the instructions.
Status check_opening(const Snapshot& session, const Conversation& addition);
// The request with the whole session before its own messages.
[[nodiscard]] TurnRequest in_session(const Snapshot& session, const TurnRequest& addition);

// A place in a session: the name of a breakpoint, the id of a request (after its reply), or a count of messages.
// With none of them, the end.
struct Place {
  std::string name;
  std::optional<std::size_t> message_count;
};

struct Cancellation {
  bool was_running = false;
  bool reply_is_kept = false;
};

struct PruneRequest {
  std::optional<std::string> tenant;  // Without one, every tenant's sessions are taken.
  Duration age{};
  bool dry_run = false;
};

// Sessions that a client addresses by id, and changes a step at a time. Thread-safe.
// An id may be a prefix. A session takes one change at a time: a second gets a `conflict`.
class ManagedSessions {
 public:
  // While one lives, nobody else changes its session.
  struct Claim {
    Snapshot session;
    std::shared_ptr<void> release;
  };

  // Erases what else holds these sessions' text.
  using EraseElsewhere = std::function<Status(std::span<const std::string> sessions)>;

  ManagedSessions(Pipeline& pipeline, SessionCaches& caches, EraseElsewhere erase_elsewhere)
      : pipeline_(pipeline), caches_(caches), erase_elsewhere_(std::move(erase_elsewhere)) {}

  [[nodiscard]] Result<std::shared_ptr<Claim>> claim(std::string_view tenant, std::string_view id);

  // Gives the id. Nothing is computed until the first turn.
  [[nodiscard]] Result<std::string> create(Model& model, const Origin& origin, Conversation conversation,
                                           std::string title);
  [[nodiscard]] Result<std::string> fork(std::string_view tenant, std::string_view id, const Place& at);
  Status rewind(Model& model, std::string_view tenant, std::string_view id, const Place& to);
  // After these two, the model is told at the next turn.
  Status change_instructions(std::string_view tenant, std::string_view id, std::string_view instructions);
  Status change_tools(std::string_view tenant, std::string_view id, const tools::ToolSet& added,
                      const std::vector<std::string>& removed);
  // Appends the messages of `addition`, and computes nothing.
  Status append(Model& model, std::string_view tenant, std::string_view id, Conversation addition);
  // Erases the text and the KV.
  Status erase(std::string_view tenant, std::string_view id);
  // Erases the sessions that have been unused for the request's age and hold no promise, and gives their ids. It works
  // in batches, between which turns are recorded.
  [[nodiscard]] Result<std::vector<std::string>> prune(const PruneRequest& request, const std::stop_token& stop);

  // Names the session's end, and promises to keep it. A time to live of zero removes the name.
  Status set_breakpoint(Model& model, std::string_view tenant, std::string_view id, const std::string& name,
                        Duration ttl);
  // Promises to keep the session's end, wherever that moves, for this long after each use. Zero unpins.
  Status pin(Model& model, std::string_view tenant, std::string_view id, Duration retention);
  Status remove_breakpoint(std::string_view tenant, std::string_view id, const std::string& name);
  // Stops the session's turn or warm-up. `done` is called once the session is free, unless an error is returned.
  Status cancel(std::string_view tenant, std::string_view id, bool keeps_reply, std::function<void(Cancellation)> done);

  // Renders `conversation` as a branch of the session, and makes that its end.
  Status replace_conversation(Model& model, Snapshot& session, Conversation conversation);

 private:
  Status erase_claimed(std::span<const std::string> ids);
  Status prune_batch(std::span<const SessionRecord> unused, std::vector<std::string>& erased);
  [[nodiscard]] Result<EntryRef> find_place(const Snapshot& session, const Place& place) const;
  // A time to live of zero ends the promise.
  Status set_promise(Model& model, const Snapshot& session, const std::string& name, Duration ttl);
  // `model` is null for a session that cannot have a pin yet.
  Status move_tip(Model* model, SessionRecord record, const EntryRef& tip, std::uint32_t paid_tokens,
                  const ImageFiles& new_images = {});

  Pipeline& pipeline_;
  SessionCaches& caches_;
  EraseElsewhere erase_elsewhere_;
};

}  // namespace hearth::session
