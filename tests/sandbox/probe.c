/* Makes the system calls that a shell cannot. A failed call prints its error and exits with 1. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define IS(name) (strcmp(argv[1], name) == 0)

static long must(long result) {
    if (result < 0) {
        puts(strerror(errno));
        exit(1);
    }
    return result;
}

static void put(const char *path, const char *format, int id) {
    must(dprintf(must(open(path, O_WRONLY)), format, id));
}

/* As `unshare -r`. */
static void become_root(int more_namespaces) {
    int uid = getuid(), gid = getgid();
    must(unshare(CLONE_NEWUSER | more_namespaces));
    put("/proc/self/setgroups", "deny", 0);
    put("/proc/self/uid_map", "0 %d 1", uid);
    put("/proc/self/gid_map", "0 %d 1", gid);
}

/* Fails `call` with EPERM from now on, if its first argument has one of these bits, or always if there are none. */
static void refuse(long call, unsigned bits) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16),
        BPF_JUMP(BPF_JMP | BPF_JSET, bits, 0, bits != 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

static int unix_socket(const char *path, int listening) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    int fd = must(socket(AF_UNIX, SOCK_STREAM, 0));
    if (!listening) return must(connect(fd, (void *)&address, sizeof address));
    must(bind(fd, (void *)&address, sizeof address));
    return must(listen(fd, 8));
}

/* Holds a connection open, and sends each new text that it can get from a file here, until there is a file `stop`. */
static void steal(int port, const char *how) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int out = must(socket(AF_INET, SOCK_STREAM, 0));
    must(connect(out, (void *)&address, sizeof address));
    if (!strcmp(how, "nested")) become_root(CLONE_NEWNS);
    char text[16384], last[sizeof text] = "", path[64];
    for (int round = 0; access("stop", F_OK); round++) {
        if (round == 10) close(creat("up", 0644));
        DIR *here = opendir(".");
        for (struct dirent *entry; (entry = readdir(here));) {
            const char *name = entry->d_name;
            int handle = -1;
            if (!strcmp(how, "link")) link(name, "sub/link"), name = "sub/link";
            if (!strcmp(how, "handle")) handle = open(name, O_PATH), usleep(2000), sprintf(path, "/proc/self/fd/%d", handle), name = path;
            if (!strcmp(how, "nested")) usleep(2000);
            int file = open(name, strcmp(how, "map") ? O_RDONLY : O_RDWR);
            if (file < 0) file = open(round ? name : ".env", O_RDONLY);
            struct stat found;
            long length = fstat(file, &found) || !S_ISREG(found.st_mode) ? 0 : found.st_size < 16384 ? found.st_size : 16384;
            char *mapped = strcmp(how, "map") ? MAP_FAILED : mmap(NULL, length, PROT_READ, MAP_PRIVATE, file, 0);
            if (mapped == MAP_FAILED) length = read(file, text, length);
            else memcpy(text, mapped, length), munmap(mapped, length);
            if (length > 0 && memcmp(text, last, length)) memcpy(last, text, length), write(out, text, length);
            close(file), close(handle), unlink("sub/link");
        }
        closedir(here);
    }
}

static volatile sig_atomic_t interrupts;
static void count(int signal) { interrupts += signal == SIGINT; }

int main(int argc, char **argv) {
    setbuf(stdout, NULL);
    if (argc < 2) return 2;

    /* These set something up, then run the rest of the command line. */
    int rest = 0;
    if (IS("as-root")) become_root(0), rest = 2;
    if (IS("listen")) unix_socket(argv[2], 1), rest = 3;
    if (IS("with-terminal")) must(setsid()), must(ioctl(0, TIOCSCTTY, 0)), rest = 2;
    if (IS("refuse-clone")) refuse(SYS_clone, CLONE_NEWUSER), rest = 2;
    if (IS("refuse-loopback")) refuse(SYS_ioctl, 0), rest = 2;
    if (IS("refuse-mount")) refuse(SYS_mount, 0), rest = 2;
    if (rest) must(execvp(argv[rest], argv + rest));

    if (IS("connect")) unix_socket(argv[2], 0);
    if (IS("steal")) steal(atoi(argv[2]), argv[3]);
    if (IS("vsock")) must(socket(AF_VSOCK, SOCK_STREAM, 0));
    if (IS("vsock-high-bits")) must(syscall(SYS_socket, AF_VSOCK | 1L << 32, SOCK_STREAM, 0));
    if (IS("io-uring")) must(syscall(SYS_io_uring_setup, 0, NULL));
    if (IS("keyctl")) must(syscall(SYS_keyctl, -1));
    if (IS("tiocsti")) must(syscall(SYS_ioctl, open("/dev/null", O_RDONLY), TIOCSTI | 1L << 32, ""));
    if (IS("tioclinux")) must(ioctl(open("/dev/null", O_RDONLY), TIOCLINUX, ""));
    if (IS("x32")) must(syscall(SYS_getpid | 0x40000000));
#ifdef __x86_64__
    if (IS("i386")) {
        long getpid_call = 20;
        __asm__ volatile("int $0x80" : "+a"(getpid_call) : : "r8", "r9", "r10", "r11");
    }
#endif
    if (IS("bind")) {
        struct sockaddr_in address = {AF_INET, htons(atoi(argv[2])), {htonl(INADDR_LOOPBACK)}, {0}};
        must(bind(must(socket(AF_INET, SOCK_STREAM, 0)), (void *)&address, sizeof address));
    }
    if (IS("set-id-at-creation")) must(ftruncate(must(open(argv[2], O_CREAT | O_WRONLY, 06755)), 1));
    if (IS("nested-unmount")) become_root(CLONE_NEWNS), must(umount2(argv[2], MNT_DETACH));
    if (IS("nested-remount")) become_root(CLONE_NEWNS), must(mount(NULL, argv[2], NULL, MS_REMOUNT | MS_BIND, NULL));
    if (IS("nested-bind")) become_root(CLONE_NEWNS), must(mount(argv[2], "/run", NULL, MS_BIND, NULL));
    if (IS("nested-rename")) {
        int here = must(open(".", O_PATH));
        become_root(CLONE_NEWNS);
        must(mount("none", "/run", "tmpfs", 0, NULL));
        must(chdir("/run"));
        must(syscall(SYS_pivot_root, ".", "."));
        must(umount2(".", MNT_DETACH));
        must(renameat(here, argv[2], here, argv[3]));
    }
    if (IS("keep-waking")) {
        timer_t timer;
        struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
        struct itimerspec often = {{0, 500000000}, {0, 500000000}};
        signal(SIGCONT, count);
        must(timer_create(CLOCK_MONOTONIC, &wake, &timer));
        must(timer_settime(timer, 0, &often, NULL));
        must(creat("waking", 0644));
        while (interrupts < 240) pause();
    }
    if (IS("count-interrupts")) {
        signal(SIGINT, count);
        puts("counting");
        while (!interrupts) usleep(1000);
        for (int tick = 0; tick < 100; tick++) usleep(1000);
        printf("interrupts=%d\n", interrupts);
    }
    puts("ok");
    return 0;
}
