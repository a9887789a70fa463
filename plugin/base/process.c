#include "base/process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/util.h"

static bool find(char path[PATH_MAX], const char *name) {
    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && access(path, X_OK) == 0;
    const char *folders = getenv("PATH");
    for (folders = folders ? folders : "/usr/bin:/bin"; *folders;) {
        int length = (int)strcspn(folders, ":");
        if (length && snprintf(path, PATH_MAX, "%.*s/%s", length, folders, name) < PATH_MAX &&
            access(path, X_OK) == 0)
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

bool process_find_c_compiler(char path[PATH_MAX]) {
    const char *chosen = setting_text("REDOP_CC");
    return chosen ? find(path, chosen)
                  : find(path, "cc") || find(path, "gcc") || find(path, "clang");
}

redop_status_t process_run(const char *const *command, const char *log, int seconds) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    int cause = posix_spawn(&child, command[0], &actions, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (cause != 0)
        return FAIL(REDOP_SYSTEM, "cannot run %s: %s", command[0], strerror(cause));

    for (double deadline = seconds_now() + seconds; seconds_now() < deadline;) {
        if (waitpid(child, NULL, WNOHANG) != 0)
            return REDOP_OK;
        sleep_microseconds(2000);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return FAIL(REDOP_COMPILE, "%s did not finish in %d seconds", command[0], seconds);
}
