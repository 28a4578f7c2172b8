#include "convctl/cases/program.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/text.h"
#include "convctl/process.h"

enum { LOG_BYTES = 2000, OPEN_FOLDERS = 16 };

static const char *scratch, *results, *log_path;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *at) {
    (void)status, (void)type, (void)at;
    return remove(path);
}

static int remove_tree(const char *folder) {
    return nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void program_clean_up(void) {
    if (scratch)
        remove_tree(scratch);
}

static _Noreturn void fail_on(const char *what, int number) {
    program_clean_up();
    fail("%s: %s", what, strerror(number));
}

const char *program_results_folder(void) {
    if (scratch)
        return results;
    const char *base = getenv("TMPDIR");
    char *pattern = lasting_text("%s/convctl-XXXXXX", base && *base ? base : "/tmp");
    if (!(scratch = mkdtemp(pattern)))
        fail_on(pattern, errno);
    log_path = lasting_text("%s/log", scratch);
    return results = lasting_text("%s/results", scratch);
}

/* In a process group of its own, so that a script's children can be stopped with it. */
static pid_t spawn(char **arguments, const sigset_t *mask) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log_path, O_WRONLY | O_CREAT | O_TRUNC,
                                     S_IRUSR | S_IWUSR);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_t settings;
    posix_spawnattr_init(&settings);
    posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&settings, mask);
    pid_t child;
    int number = posix_spawnp(&child, arguments[0], &files, &settings, arguments, environ);
    posix_spawnattr_destroy(&settings);
    posix_spawn_file_actions_destroy(&files);
    if (number != 0)
        fail_on(arguments[0], number);
    return child;
}

/* SIGCHLD, and the signals that would end convctl. */
static sigset_t awaited_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    return set;
}

/* Gives SIGCHLD once the child has ended, 0 at the deadline, or the signal that came first. The
 * child is left unreaped, so that no other group can take its number. */
static int await_end(pid_t child, const sigset_t *awaited, double deadline) {
    for (;;) {
        siginfo_t ended = {0};
        if (waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid)
            return SIGCHLD;
        double left = deadline - clock_now();
        if (left <= 0)
            return 0;
        struct timespec timeout = clock_timespec(left < 3600 ? left : 3600);
        int number = sigtimedwait(awaited, NULL, &timeout);
        if (number > 0 && number != SIGCHLD)
            return number;
    }
}

static const char *read_log(void) {
    char text[LOG_BYTES + 1];
    FILE *file = fopen(log_path, "rb");
    if (!file)
        return "";
    fseek(file, -LOG_BYTES, SEEK_END); /* A shorter file is read from its start. */
    size_t size = fread(text, 1, LOG_BYTES, file);
    fclose(file);
    for (size_t i = 0; i < size; i++)
        if (!text[i])
            text[i] = '?';
    text[size] = '\0';
    text_repair_utf8(text);
    return lasting_text("%s", text);
}

static const char *status_fault(int status) {
    if (WIFSIGNALED(status))
        return lasting_text("the program was killed by signal %d (%s)", WTERMSIG(status),
                            strsignal(WTERMSIG(status)));
    return status ? lasting_text("the program exited with status %d", WEXITSTATUS(status)) : NULL;
}

static char **with_folders(char **command, const char *case_folder) {
    size_t count = 0;
    while (command[count])
        count++;
    char **arguments =
        memcpy(lasting((count + 3) * sizeof *command), command, count * sizeof *command);
    arguments[count] = (char *)case_folder;
    arguments[count + 1] = (char *)program_results_folder();
    return arguments;
}

program_outcome program_run(char **command, const char *case_folder, double most_seconds) {
    sigset_t awaited = awaited_signals(), usual;
    char **arguments = with_folders(command, case_folder);
    sigprocmask(SIG_BLOCK, &awaited, &usual);
    remove_tree(results);
    if (mkdir(results, S_IRWXU) != 0)
        fail_on(results, errno);
    double began = clock_now();
    pid_t child = spawn(arguments, &usual);
    int status = 0,
        why = await_end(child, &awaited, began + (most_seconds > 0 ? most_seconds : 1e9));
    program_outcome outcome = {.seconds = clock_now() - began};
    kill(-child, SIGKILL);
    waitpid(child, &status, 0);
    if (why != 0 && why != SIGCHLD) {
        program_clean_up();
        raise(why);
    }
    sigprocmask(SIG_SETMASK, &usual, NULL);
    outcome.fault = why == 0 ? lasting_text("the program was stopped after %g s", most_seconds)
                             : status_fault(status);
    outcome.log = read_log();
    return outcome;
}
