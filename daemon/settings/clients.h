#pragma once

#include "daemon/settings/config_file.h"
#include "session/clients/client_table.h"

namespace hearth::settings {

// The rows that [clients.NAME] sections add to the table of known clients. `file` names the place in errors.
[[nodiscard]] Result<std::vector<session::ClientFact>> read_client_facts(const std::vector<Section>& sections,
                                                                         const std::filesystem::path& file);

}  // namespace hearth::settings
