#include "session/turn/pipeline.h"

#include "base/log.h"
#include "session/types/ledger_row.h"

namespace hearth::session {

Pipeline::Pipeline(Store& tables, const Clock& time, Policy settings)
    : store(tables),
      clock(time),
      started_at(time.now()),
      policy(std::move(settings)),
      history(tables, ClientTable(policy.client_facts)),
      running(policy.most_requests) {
  // An outdated index finds fewer sessions, which costs a recompute and no more.
  if (const Status indexed = history.refresh_latest_index(); !indexed.ok()) {
    log::warning("the stored sessions could not be indexed again: {}", indexed.error().message);
  }
}

LedgerRow Pipeline::open_row(const Origin& origin, std::string model) const {
  LedgerRow row{.id = origin.request_id,
                .tenant = origin.tenant,
                .api = origin.api,
                .model = std::move(model),
                .started_at = clock.now()};
  if (origin.annotate_row) {
    origin.annotate_row(row);
  }
  return row;
}

Status Pipeline::commit_turn(LedgerRow& row, Commit rest, const EntryRef& tip, std::uint32_t paid_tokens) {
  charge(policy.prices.of(row.model), row);
  row.reply_entry = tip ? tip->id : Hash();
  rest.row = row;
  const Status saved = tip ? history.save(std::move(rest), tip, paid_tokens) : store.commit(rest);
  if (!saved.ok()) {
    log::error("{} could not be recorded: {}", row.id, saved.error().message);
    return fail(ErrorCode::io, "the turn could not be recorded: {}", saved.error().message);
  }
  return {};
}

void Pipeline::shut_down() {
  running.shut_down();
  recorder.wait_until_idle();
  planner.wait_until_idle();
}

}  // namespace hearth::session
