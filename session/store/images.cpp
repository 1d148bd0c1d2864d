#include "session/store/images.h"

#include "base/units.h"
#include "session/images/base64.h"
#include "session/store/sqlite.h"

namespace hearth::session {
namespace {

// A reference is this byte and the image's number. JSON cannot hold the byte, so no client can write one.
constexpr char image_reference = '\x01';

std::optional<std::int64_t> number_of_image(sql::Connection& database, std::string_view tenant, const Hash& image) {
  std::optional<std::int64_t> number;
  database.query("SELECT number FROM images WHERE tenant = ? AND hash = ?").bind(tenant, image).read_first(number);
  return number;
}

// Gives nothing unless the session holds the image, and encoding it again gives the very same text.
std::optional<std::int64_t> held_image(sql::Connection& database, std::string_view tenant, std::string_view session,
                                       std::string_view base64) {
  const std::optional<std::string> file = from_base64(base64);
  std::optional<std::int64_t> number;
  if (file) {
    database
        .query(
            "SELECT number FROM images JOIN session_images ON image = number "
            "WHERE tenant = ? AND hash = ? AND session = ?")
        .bind(tenant, hash_text(*file), session)
        .read_first(number);
  }
  return file && number && to_base64(*file) == base64 ? number : std::nullopt;
}

}  // namespace

Result<bool> ImageTable::has(std::string_view tenant, const Hash& image) const {
  const auto reader = database_.read();
  return reader->checked(number_of_image(*reader, tenant, image).has_value());
}

Result<ImageFile> ImageTable::find(std::string_view tenant, const Hash& image) const {
  const auto reader = database_.read();
  std::string file;
  reader->query("SELECT file FROM images WHERE tenant = ? AND hash = ?").bind(tenant, image).read_first(file);
  HEARTH_TRY(reader->take_status());
  if (hash_text(file) != image) {
    return fail(ErrorCode::damaged, "the session's image {} is damaged or missing in the database", image.hex());
  }
  return std::make_shared<const std::string>(std::move(file));
}

void ImageTable::insert(sql::Connection& database, std::string_view tenant, std::string_view session,
                        const Content& content, const ImageFiles& files) {
  for (const ContentPart& part : content.parts()) {
    if (!part.image) {
      continue;
    }
    if (const auto file = files.find(*part.image);
        file != files.end() && !number_of_image(database, tenant, *part.image)) {
      database.query("INSERT INTO images (tenant, hash, file) VALUES (?, ?, ?)")
          .bind(tenant, *part.image, sql::Blob{*file->second})
          .run();
    }
    database.query("INSERT OR IGNORE INTO session_images SELECT ?, number FROM images WHERE tenant = ? AND hash = ?")
        .bind(session, tenant, *part.image)
        .run();
  }
}

void ImageTable::release(sql::Connection& database, std::string_view session) {
  database
      .query(
          "DELETE FROM images WHERE number IN (SELECT image FROM session_images WHERE session = ?1) "
          "AND NOT EXISTS (SELECT 1 FROM session_images WHERE image = number AND session != ?1)")
      .bind(session)
      .run();
  database.query("DELETE FROM session_images WHERE session = ?").bind(session).run();
}

std::string ImageTable::take_out_of(sql::Connection& database, std::string_view tenant, std::string_view session,
                                    std::string_view json) {
  constexpr std::string_view before_data = ";base64,";
  std::string shorter;
  for (std::size_t at = json.find(before_data); at != std::string_view::npos; at = json.find(before_data)) {
    shorter += json.substr(0, at + before_data.size());
    json.remove_prefix(at + before_data.size());
    const std::string_view data = json.substr(0, json.find('"'));
    const std::optional<std::int64_t> number = held_image(database, tenant, session, data);
    shorter += number ? fmt::format("{}{}", image_reference, *number) : std::string(data);
    json.remove_prefix(data.size());
  }
  return shorter.append(json);
}

std::string ImageTable::put_back_in(sql::Connection& database, std::string_view tenant, std::string_view json) {
  std::string whole;
  for (std::size_t at = json.find(image_reference); at != std::string_view::npos; at = json.find(image_reference)) {
    whole += json.substr(0, at);
    json.remove_prefix(at + 1);
    const std::string_view digits = json.substr(0, json.find('"'));
    std::string file;
    if (const Result<std::uint64_t> number = parse_count(digits); number.ok()) {
      database.query("SELECT file FROM images WHERE tenant = ? AND number = ?").bind(tenant, *number).read_first(file);
    }
    whole += to_base64(file);
    json.remove_prefix(digits.size());
  }
  return whole.append(json);
}

bool ImageTable::lacks_one_of(sql::Connection& database, std::string_view json) {
  for (std::size_t at = json.find(image_reference); at != std::string_view::npos; at = json.find(image_reference)) {
    json.remove_prefix(at + 1);
    const Result<std::uint64_t> number = parse_count(json.substr(0, json.find('"')));
    if (!number.ok() || !database.query("SELECT 1 FROM images WHERE number = ?").bind(*number).next()) {
      return true;
    }
  }
  return false;
}

}  // namespace hearth::session
