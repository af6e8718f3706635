// What the two halves of the support library share. process.py mirrors these structs.
#pragma once
#include <cstddef>
#include <cstdint>

constexpr int MOST_ARGUMENTS = 12, MOST_FRAMES = 48;

struct Frame {
    uint64_t code;  // an address inside the running instruction
    uint64_t base;  // what the debug information counts the function's variables from
};

struct Request {
    const char* name;
    uint64_t arguments[MOST_ARGUMENTS];
    int64_t thread;  // the id of the one that asks
    int64_t result;
    int64_t depth;
    Frame frames[MOST_FRAMES];
};

struct HeapBlock {
    uint64_t address, size, capacity;
    uint64_t made_at, freed_at;  // addresses in the callers; 0 for a guarded block, and for one that lives
    uint64_t serial;             // tells apart the blocks that have had one address
    HeapBlock* next_free;
};

// Hand a call to the worker, and wait for its answer.
extern "C" int64_t clinic_ask(const char* name, uint64_t = 0, uint64_t = 0, uint64_t = 0, uint64_t = 0, uint64_t = 0,
                              uint64_t = 0, uint64_t = 0, uint64_t = 0, uint64_t = 0, uint64_t = 0);
