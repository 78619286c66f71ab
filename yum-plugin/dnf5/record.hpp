// The form in which the plugin and the client talk. gitmeta_client/dnf5/records.py is its twin.
// Each field is `name=value` and a NUL, and one more NUL ends a record. A list repeats its name.

#pragma once

#include <map>
#include <string>
#include <vector>

namespace gitmeta {

using Strings = std::vector<std::string>;

class Record {
public:
    void add(const std::string & name, const std::string & value) { fields[name].push_back(value); }
    void set(const std::string & name, const Strings & values) { fields[name] = values; }
    void merge(Record other) { fields.merge(other.fields); }

    /// The first value of a field, or an empty string.
    std::string get(const std::string & name) const;
    Strings list(const std::string & name) const;
    std::string render() const;

private:
    std::map<std::string, Strings> fields;
};

/// A record that is cut short is left out.
std::vector<Record> parse_records(const std::string & text);

}  // namespace gitmeta
