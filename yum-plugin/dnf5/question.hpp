// Describing a run and its repositories to the client. gitmeta_client/dnf5/question.py reads this.

#pragma once

#include "record.hpp"

#include <libdnf5/base/base.hpp>

namespace gitmeta {

/// A part of the question. Its members differ in what a memo makes of them.
struct Description {
    Record settings;  // any change of these calls for a new answer
    Strings wants;    // an old answer will do if it covers these
    Record details;   // these matter only when there is no old answer

    Record whole() const;
};

Description describe_run(libdnf5::Base & base, bool switched_on);
Description describe_repo(libdnf5::repo::Repo & repo);

}  // namespace gitmeta
