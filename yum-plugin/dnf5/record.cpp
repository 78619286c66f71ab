#include "record.hpp"

#include <sstream>
#include <utility>

namespace gitmeta {

std::string Record::get(const std::string & name) const {
    const auto values = list(name);
    return values.empty() ? "" : values.front();
}

Strings Record::list(const std::string & name) const {
    const auto found = fields.find(name);
    return found == fields.end() ? Strings{} : found->second;
}

std::string Record::render() const {
    std::string text;
    for (const auto & [name, values] : fields) {
        for (const auto & value : values) {
            text += name + '=' + value + '\0';
        }
    }
    return text + '\0';
}

std::vector<Record> parse_records(const std::string & text) {
    std::vector<Record> records;
    Record record;
    std::istringstream stream(text);
    for (std::string field; std::getline(stream, field, '\0');) {
        if (field.empty()) {
            records.push_back(std::exchange(record, {}));
        } else if (const auto equals = field.find('='); equals != std::string::npos) {
            record.add(field.substr(0, equals), field.substr(equals + 1));
        }
    }
    return records;
}

}  // namespace gitmeta
