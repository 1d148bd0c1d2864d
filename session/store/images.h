#pragma once

#include "session/store/database.h"
#include "session/types/conversation.h"

namespace hearth::session {

// The files of the images in the history. A tenant has each once, for as long as one of its sessions holds it.
class ImageTable {
 public:
  explicit ImageTable(sql::Database& database) : database_(database) {}

  [[nodiscard]] Result<bool> has(std::string_view tenant, const Hash& image) const;
  [[nodiscard]] Result<ImageFile> find(std::string_view tenant, const Hash& image) const;

  // The rest are steps of the caller's transaction. `files` must have those of the images that are not stored yet.
  static void insert(sql::Connection& database, std::string_view tenant, std::string_view session,
                     const Content& content, const ImageFiles& files);
  static void release(sql::Connection& database, std::string_view session);

  // A stored response keeps its request's JSON. The first of these puts a reference in place of the base64 of each data
  // URL whose image the session holds, and the second undoes that.
  [[nodiscard]] static std::string take_out_of(sql::Connection& database, std::string_view tenant,
                                               std::string_view session, std::string_view json);
  [[nodiscard]] static std::string put_back_in(sql::Connection& database, std::string_view tenant,
                                               std::string_view json);
  // Whether such JSON refers to an image that is not there.
  [[nodiscard]] static bool lacks_one_of(sql::Connection& database, std::string_view json);

 private:
  sql::Database& database_;
};

}  // namespace hearth::session
