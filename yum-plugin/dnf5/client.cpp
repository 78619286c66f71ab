#include "client.hpp"

#include <malloc.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>

namespace gitmeta {
namespace {

template <typename Result>
Result checked(Result result, const char * call) {
    if (result < 0) {
        throw std::system_error(errno, std::generic_category(), call);
    }
    return result;
}

/// A file in memory. Unlike a pipe, it can neither block dnf5 nor send it SIGPIPE.
class MemoryFile {
public:
    MemoryFile() : fd(checked(memfd_create("gitmeta", MFD_CLOEXEC), "memfd_create")) {}
    MemoryFile(const MemoryFile &) = delete;
    ~MemoryFile() { close(fd); }

    void write(const std::string & text) const {
        checked(pwrite(fd, text.data(), text.size(), 0), "pwrite");
    }

    std::string read() const {
        std::string text(checked(lseek(fd, 0, SEEK_END), "lseek"), '\0');
        checked(pread(fd, text.data(), text.size(), 0), "pread");
        return text;
    }

    const int fd;
};

/// Runs a module of the client, and waits for it.
void run_python(const MemoryFile & input, const MemoryFile & output, const Strings & arguments) {
    std::vector<const char *> argv{GITMETA_PYTHON, "-I", "-Xutf8", "-m"};
    for (const auto & argument : arguments) {
        argv.push_back(argument.c_str());
    }
    argv.push_back(nullptr);
    checked(lseek(input.fd, 0, SEEK_SET), "lseek");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input.fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output.fd, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    pid_t pid;
    const int error =
        posix_spawn(&pid, argv[0], &actions, nullptr, const_cast<char **>(argv.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) {
        throw std::system_error(error, std::generic_category(), "cannot run " GITMETA_PYTHON);
    }
    // A program that ignores SIGCHLD gets no exit status, so only a whole answer counts as success.
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
}

}  // namespace

std::vector<Record> ask_client(const std::vector<Record> & question) {
    std::string text;
    for (const auto & record : question) {
        text += record.render();
    }
    const MemoryFile input, output;
    input.write(text);
    run_python(input, output, {"gitmeta_client.dnf5"});
    auto answer = parse_records(output.read());
    if (answer.size() != question.size()) {
        throw std::runtime_error("the client gave no answer");
    }
    return answer;
}

void seal_parsed(Strings stamps) {
    malloc_trim(0);  // what the parse has freed would else add to the client's memory
    stamps.insert(stamps.begin(), "gitmeta_client.solv.seals");
    run_python({}, {}, stamps);
}

}  // namespace gitmeta
