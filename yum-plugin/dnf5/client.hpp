// Running the Python client, which makes every decision.

#pragma once

#include "record.hpp"

namespace gitmeta {

/// Gives the client these records, and returns as many. Throws std::runtime_error if it fails.
/// The records travel on stdin and stdout, since they hold passwords and `ps` shows arguments.
std::vector<Record> ask_client(const std::vector<Record> & question);

/// Has the client seal the solv caches that dnf5 has just parsed, so that it can patch them later.
void seal_parsed(Strings stamps);

}  // namespace gitmeta
