#include "session/store/stored_responses.h"

#include "base/text.h"
#include "session/store/images.h"
#include "session/store/sqlite.h"
#include "session/store/texts.h"

namespace hearth::session {

Result<StoredResponse> StoredResponses::find(std::string_view tenant, std::string_view id) const {
  const auto reader = database_.read();
  sql::Query query =
      reader->query("SELECT id, tenant, previous_id, input, body FROM responses WHERE tenant = ? AND id = ?");
  const bool found = query.bind(tenant, id).next();
  HEARTH_TRY(reader->take_status());
  if (!found) {
    return fail(ErrorCode::not_found, "there is no stored response \"{}\"", printable(shorten(id, 80)));
  }
  StoredResponse response;
  sql::texts::Number input = 0;
  sql::texts::Number body = 0;
  query.read(response.id, response.tenant, response.previous_id, input, body);
  response.input = ImageTable::put_back_in(*reader, tenant, sql::texts::get(*reader, input));
  response.body = sql::texts::get(*reader, body);
  return reader->checked(std::move(response));
}

Status StoredResponses::erase(std::string_view tenant, std::string_view id) {
  HEARTH_TRY(find(tenant, id));
  const auto writer = database_.write();
  HEARTH_TRY(writer->transact([&] {
    sql::Query erased = writer->query("DELETE FROM responses WHERE tenant = ? AND id = ? RETURNING input, body");
    for (erased.bind(tenant, id); erased.next();) {
      sql::texts::Number input = 0;
      sql::texts::Number body = 0;
      erased.read(input, body);
      sql::texts::release(*writer, input);
      sql::texts::release(*writer, body);
    }
  }));
  note_erasure();
  return {};
}

void StoredResponses::insert(sql::Connection& database, std::string_view session, const StoredResponse& response) {
  const std::string input = ImageTable::take_out_of(database, response.tenant, session, response.input);
  database.query("INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?)")
      .bind(response.id, response.tenant, session, response.previous_id)
      .bind(sql::texts::put(database, response.tenant, sql::texts::segments_of_json(input)))
      .bind(sql::texts::put(database, response.tenant, sql::texts::segments_of_json(response.body)))
      .run();
}

}  // namespace hearth::session
