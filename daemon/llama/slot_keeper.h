#pragma once

#include <condition_variable>
#include <set>

#include "daemon/llama/server.h"
#include "daemon/llama/slot_choice.h"
#include "daemon/llama/slot_store.h"
#include "engine/api/backend.h"

namespace hearth::llama {

// Owns a llama-server and its slots. It lends the slots to requests, and saves each before its tokens would be lost.
// It is thread-safe.
//
// hearth's picture of a slot may be wrong, since the server compares a slot with the prompt itself. A mistake here
// costs time, and never changes a reply.
class SlotKeeper {
 public:
  // A slot that a request holds.
  struct Loan {
    std::size_t slot = 0;
    std::uint64_t run = 0;         // It is a slot of the process that was running then.
    std::uint32_t resumes_at = 0;  // The server should find so many tokens in it.
    std::string file;              // The slot has just been restored from this, if it is set.
    // The request is to compute up to each of these first, and have that prefix saved.
    std::vector<std::uint32_t> cuts;
  };

  // What one step of a request has left in its slot.
  struct Outcome {
    TokenSpan computed;
    std::uint32_t prompt_size = 0;
    std::uint32_t extra_cells = 0;
    bool is_complete = false;
    Duration work{};
  };

  SlotKeeper(SlotStore store, const Setup& setup, const Clock& clock);
  // Saves what is not in a file yet, and then stops the server. No request may be running.
  ~SlotKeeper();
  SlotKeeper(const SlotKeeper&) = delete;
  SlotKeeper& operator=(const SlotKeeper&) = delete;

  // Starts the server, and asks it what it can do.
  [[nodiscard]] Result<upstream::ServerFacts> start(const Setup& setup, Duration timeout);
  [[nodiscard]] Server& server() { return *server_; }

  // A request calls these in this order. It may borrow several times, each time for the prompt and the reply so far.
  void begin_request(const engine::GenerationRequest& request, engine::GenerationSummary& summary);
  [[nodiscard]] Result<Loan> borrow(const engine::GenerationRequest& request, TokenSpan tokens,
                                    std::uint32_t reply_tokens, const upstream::Cancellation& cancellation);
  // The server has found fewer tokens than it should have. Gives how many the best other slot or file has.
  [[nodiscard]] std::uint32_t note_missing_checkpoint(const Loan& loan, const engine::GenerationRequest& request);
  // A prompt of this size is about to be sent. Says whether the server may hold exactly so many tokens.
  [[nodiscard]] bool may_hold_exactly(const Loan& loan, std::uint32_t size);
  void note_step(const Loan& loan, const Outcome& outcome);
  // Saves the slot as a prefix for other prompts, and takes the first of the loan's cuts.
  void save_cut(Loan& loan, const engine::GenerationRequest& request);
  void give_back(const Loan& loan, const engine::GenerationRequest& request);
  void end_request(const engine::GenerationRequest& request, engine::GenerationSummary& summary);

  // These are as in `engine::Backend`.
  [[nodiscard]] std::uint32_t cached_prefix(const Hash& cache_namespace, TokenSpan tokens) const;
  [[nodiscard]] engine::TierTokens resident(const Hash& cache_namespace, TokenSpan tokens) const;
  Result<engine::LeaseInfo> lease(const engine::LeaseRequest& request);
  void release(const std::string& owner, const std::optional<std::string>& name);
  [[nodiscard]] std::vector<engine::LeaseInfo> leases(const std::optional<std::string>& owner) const;
  void erase(const std::string& owner);
  void note_reply(const std::string& owner, kvcache::ReplyEnd end);
  [[nodiscard]] engine::BackendStats stats() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  // What decides whether and when a slot is saved.
  struct Upkeep {
    bool is_kept = false;  // It has been under a lease, and the last attempt to save it has not failed.
    bool holds_only_own = false;
    bool is_one_off = false;
    bool must_be_cleared = false;  // Its session has been erased.
    std::uint32_t used_cells = 0;  // While it is busy, `cells` is what has been set aside, and this is what is in use.
    std::uint32_t unsaved_tokens = 0;
    Duration unsaved_work{};
    std::optional<Time> save_at;
  };

  struct Waiter {
    engine::Priority priority = engine::Priority::normal;
    bool stands_back = false;
  };

  [[nodiscard]] SlotState state() const;
  void mark_unsaved_slots(bool is_stopping);
  [[nodiscard]] std::uint32_t cells_for(const engine::GenerationRequest& request, TokenSpan tokens) const;
  [[nodiscard]] std::vector<std::uint32_t> cuts_for(const engine::GenerationRequest& request,
                                                    std::uint32_t resumes_at) const;
  [[nodiscard]] engine::TierTokens held_in_tiers(const Hash& cache_namespace, TokenSpan tokens) const;
  [[nodiscard]] std::uint32_t longest_match(const Hash& cache_namespace, TokenSpan tokens) const;
  [[nodiscard]] Result<std::optional<Loan>> make_move(const Move& move, Lock& lock);
  void lend(Loan& loan, const engine::GenerationRequest& request, const SlotRequest& wanted);
  void put_lease(const engine::GenerationRequest& request, const Slot& slot);
  void schedule_save(std::size_t index);
  void forget(std::size_t index);

  // These are in slot_transfers.cpp. They let go of the lock while they wait for the server or the disk.
  [[nodiscard]] Result<json::Document> ask_server(upstream::Outgoing request, Lock& lock);
  Status save(std::size_t index, bool is_prefix, Lock& lock);
  Status write_file(std::size_t index, SlotFile& file, Lock& lock);
  Status clear(std::size_t index, Lock& lock);
  [[nodiscard]] Result<bool> restore(std::size_t index, const SlotFile& file, Lock& lock);
  void note_end_of_process();
  void look_after_slots();
  bool do_one_chore(Lock& lock);

  const Clock& clock_;
  const std::uint32_t pool_cells_;
  const bool needs_checkpoints_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  SlotStore store_;
  std::vector<Slot> slots_;
  std::vector<Upkeep> upkeep_;
  std::list<Waiter> waiters_;  // They get slots in this order.
  std::uint64_t run_ = 0;      // This counts the processes that have ended.
  std::uint64_t evicted_tokens_ = 0;
  std::set<std::string> lost_sessions_;  // These had unsaved tokens when a process ended.
  // One transfer runs at a time. While the server itself works on it, no slot is lent.
  bool is_transferring_ = false;
  bool is_server_occupied_ = false;
  std::string saving_for_;  // Erasing this session clears it, which voids the file.
  bool has_unsaved_leases_ = false;
  bool must_restart_ = false;
  bool is_stopping_ = false;
  upstream::Cancellation stopping_;
  std::unique_ptr<Server> server_;
  std::thread caretaker_;
};

}  // namespace hearth::llama
