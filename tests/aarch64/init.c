// The first process of the emulated machine: runs each program in /tests, and powers off.
// The kernel passes on the words after `--` in its command line, and they go to each program.

#include <glob.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <unistd.h>

static int passes(char **arguments) {
    printf("== %s\n", arguments[0]);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        execv(arguments[0], arguments);
        perror("execv");
        _exit(127);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int count, char **arguments) {
    (void)count;
    glob_t tests;
    if (mount("proc", "/proc", "proc", 0, NULL) || mount("sys", "/sys", "sysfs", 0, NULL) ||
        mount("dev", "/dev", "devtmpfs", 0, NULL) || glob("/tests/*", 0, NULL, &tests)) {
        perror("setting up");
    } else {
        int failed = 0;
        for (size_t i = 0; i < tests.gl_pathc; i++) {
            arguments[0] = tests.gl_pathv[i];
            failed += !passes(arguments);
        }
        printf("== %d of %zu programs failed\n", failed, tests.gl_pathc);
    }
    fflush(stdout);
    return reboot(RB_POWER_OFF);
}
