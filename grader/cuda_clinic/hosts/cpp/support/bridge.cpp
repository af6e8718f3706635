// Runs a program on a thread of its own, and passes its CUDA calls, faults and exit to the worker's thread.
//
// No Python code ever runs on the program's stack, so the program cannot damage any by overrunning it.
#include "bridge.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <iostream>

namespace {

constexpr int FAULTS[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP};
constexpr int FAULT_COUNT = sizeof FAULTS / sizeof *FAULTS;
constexpr int WHERE_ARE_YOU = SIGUSR2;
constexpr int INITIALIZATION_ERROR = 3;
constexpr size_t STACK = 8 << 20;   // Linux's usual limit
constexpr size_t FENCE = 64 << 10;  // the largest page size
constexpr size_t BELOW_STACK = size_t(1) << 32;

sem_t turn, asked, answered;
Request* current;
pid_t process;
pthread_t program_thread;
char* stack_bottom;
int argument_count;
char** argument_list;
__attribute__((tls_model("initial-exec"))) thread_local sigjmp_buf* unwinding;

void wait_for(sem_t* semaphore) {
    while (sem_wait(semaphore)) {}
}

_Unwind_Reason_Code note_frame(_Unwind_Context* context, void* data) {
    auto* request = static_cast<Request*>(data);
    if (request->depth) request->frames[request->depth - 1].base = _Unwind_GetCFA(context);
    if (request->depth == MOST_FRAMES) return _URC_END_OF_STACK;
    int is_exact = 0;
    uint64_t code = _Unwind_GetIPInfo(context, &is_exact);
    request->frames[request->depth++] = {code - !is_exact, 0};
    return _URC_NO_REASON;
}

// A stack that the program has overwritten makes the unwinder fault. The frames up to there are still good.
void note_frames(Request* request) {
    sigjmp_buf escape;
    if (!sigsetjmp(escape, 0)) {
        unwinding = &escape;
        _Unwind_Backtrace(note_frame, request);
    }
    unwinding = nullptr;
}

void on_fault(int number, siginfo_t* info, void*) {
    if (unwinding) siglongjmp(*unwinding, 1);
    if (getpid() != process) {  // a copy that the program forked
        signal(number, SIG_DFL);
        raise(number);
    }
    char* address = info->si_code > 0 ? static_cast<char*>(info->si_addr) : nullptr;
    bool is_overflow = address < stack_bottom && address >= stack_bottom - BELOW_STACK;
    clinic_ask("fault", number, uint64_t(address), is_overflow);
}

void on_exit_call(int status, void*) {
    std::cout.flush();
    fflush(nullptr);
    clinic_ask("exit", status);
}

// The worker answers each request for work with a function to call: a static constructor, main, or an answer.
void* run_program(void*) {
    static char signal_stack[256 << 10];
    stack_t alternative = {signal_stack, 0, sizeof signal_stack};
    sigaltstack(&alternative, nullptr);
    // An overrun that runs up the stack stops here, before the thread's own data.
    char room[3 * FENCE];
    mprotect(reinterpret_cast<void*>((uint64_t(room) + 2 * FENCE) / FENCE * FENCE), FENCE, PROT_NONE);
    on_exit(on_exit_call, nullptr);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    for (;;) {
        int is_main = 0;
        auto work = reinterpret_cast<int (*)(int, char**, char**)>(clinic_ask("idle", uint64_t(&is_main)));
        int status = work(argument_count, argument_list, environ);
        if (is_main) exit(status);
    }
}

}  // namespace

extern "C" {

int64_t clinic_ask(const char* name, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f,
                   uint64_t g, uint64_t h, uint64_t i, uint64_t j) {
    if (getpid() != process) return INITIALIZATION_ERROR;  // CUDA does not survive a fork
    Request request = {name, {a, b, c, d, e, f, g, h, i, j}, syscall(SYS_gettid)};
    note_frames(&request);
    if (!ftrylockfile(stdout)) {  // so that a kernel's printf comes after what the host has printed
        fflush(stdout);
        funlockfile(stdout);
    }
    wait_for(&turn);
    current = &request;
    sem_post(&asked);
    wait_for(&answered);
    sem_post(&turn);
    return request.result;
}

int clinic_start(int count, char** arguments) {
    argument_count = count, argument_list = arguments, process = getpid();
    sem_init(&turn, 0, 1), sem_init(&asked, 0, 0), sem_init(&answered, 0, 0);
    struct sigaction action = {};
    action.sa_handler = [](int) { clinic_ask("here"); };
    action.sa_flags = SA_ONSTACK;
    sigaction(WHERE_ARE_YOU, &action, nullptr);

    size_t size = STACK + 4 * FENCE;
    void* range = mmap(nullptr, BELOW_STACK + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED) return -1;
    stack_bottom = static_cast<char*>(range) + BELOW_STACK;
    mprotect(stack_bottom, size, PROT_READ | PROT_WRITE);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack_bottom, size);
    sigset_t workers_own, before;  // the signal for the end of the time limit must reach the worker's thread
    sigemptyset(&workers_own);
    sigaddset(&workers_own, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &workers_own, &before);
    int error = pthread_create(&program_thread, &attributes, run_program, nullptr);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return error;
}

// With `resume`, let the last request return. Then wait for the next; null if none came within the time.
// The worker's own handlers for faults are set aside meanwhile.
Request* clinic_next(int resume, int milliseconds) {
    struct sigaction ours = {}, workers[FAULT_COUNT];
    ours.sa_sigaction = on_fault;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    static bool is_set_aside = false;
    static struct sigaction kept[FAULT_COUNT];
    for (int n = 0; n < FAULT_COUNT; n++) {
        sigaction(FAULTS[n], &ours, &workers[n]);
        if (!is_set_aside) kept[n] = workers[n];
    }
    is_set_aside = true;
    if (resume) sem_post(&answered);
    timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    long nanoseconds = deadline.tv_nsec + milliseconds * 1000000L;
    deadline = {deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    if (sem_timedwait(&asked, &deadline)) return nullptr;
    for (int n = 0; n < FAULT_COUNT; n++) sigaction(FAULTS[n], &kept[n], nullptr);
    is_set_aside = false;
    return current;
}

void clinic_interrupt() { pthread_kill(program_thread, WHERE_ARE_YOU); }

void _exit(int status) {
    clinic_ask("exit", status);
    for (;;) syscall(SYS_exit_group, status);
}

void _Exit(int status) noexcept { _exit(status); }

// The calls that a list of integers cannot carry: those that take a large struct by value, or call the program back.

struct Extent { size_t width, height, depth; };
struct PitchedPointer { uint64_t address; size_t pitch, width, height; };

int cudaMalloc3D(PitchedPointer* result, Extent size) {
    return clinic_ask("cudaMalloc3D", uint64_t(result), size.width, size.height, size.depth);
}

int cudaMemset3DAsync(PitchedPointer target, int value, Extent size, uint64_t stream) {
    return clinic_ask("cudaMemset3D", target.address, target.pitch, target.height, value, size.width, size.height,
                      size.depth, stream);
}

int cudaMemset3D(PitchedPointer target, int value, Extent size) { return cudaMemset3DAsync(target, value, size, 0); }

int cudaLaunchHostFunc(uint64_t stream, void (*function)(void*), void* data) {
    int status = clinic_ask("cudaLaunchHostFunc", stream);
    if (!status) function(data);
    return status;
}

int cudaStreamAddCallback(uint64_t stream, void (*function)(uint64_t, int, void*), void* data, unsigned) {
    int status = clinic_ask("cudaLaunchHostFunc", stream);
    if (!status) function(stream, 0, data);
    return status;
}

}  // extern "C"
