// The program's own malloc and new.
//
// Its blocks lie in a range that holds nothing else, and its records lie elsewhere, so an overrun can only damage
// the program's other data. The records tell the worker where each block ends. A few marked bytes follow each block.
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <new>

#include "bridge.h"

#define CALLER uint64_t(__builtin_return_address(0))

namespace {

constexpr size_t RANGE = size_t(1) << 38, LARGEST = RANGE / 8, MOST_BLOCKS = size_t(1) << 27;
constexpr size_t STEP = 1 << 20, PAGE = 64 << 10, MARKED = 16;
constexpr size_t HELD_BACK = 64;  // freed blocks of one size, so that a stale address stays recognisable for a while
constexpr unsigned char MARK = 0xA5;

struct FreeList { HeapBlock *first, *last; size_t length; };

uint64_t start, used, opened, serials;
HeapBlock* blocks;  // in order of address
size_t block_count;
FreeList free_lists[64];
std::atomic_flag busy = ATOMIC_FLAG_INIT;

struct Lock {
    Lock() { while (busy.test_and_set(std::memory_order_acquire)) {} }
    ~Lock() { busy.clear(std::memory_order_release); }
};

void* reserve(size_t size, int protection) {
    void* range = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return range == MAP_FAILED ? nullptr : range;
}

uint64_t round_up(uint64_t value, uint64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

HeapBlock* new_block(size_t capacity) {
    if (!blocks) {
        blocks = static_cast<HeapBlock*>(reserve(MOST_BLOCKS * sizeof(HeapBlock), PROT_READ | PROT_WRITE));
        start = uint64_t(reserve(RANGE, PROT_NONE));
        opened = round_up(start + STEP, STEP);
        used = opened + PAGE;  // a short underrun of the first block finds memory, as it would in any heap
    }
    uint64_t address = round_up(used, capacity < PAGE ? capacity : PAGE), end = round_up(address + capacity, STEP);
    if (!blocks || !start || block_count == MOST_BLOCKS || end > start + RANGE - STEP) return nullptr;
    if (end > opened && mprotect(reinterpret_cast<void*>(opened), end - opened, PROT_READ | PROT_WRITE)) return nullptr;
    opened = end, used = address + capacity;
    blocks[block_count] = {address, 0, capacity};
    return &blocks[block_count++];
}

void* allocate(size_t size, size_t alignment, uint64_t caller) {
    HeapBlock* block = nullptr;
    if (size <= LARGEST && alignment <= PAGE) {
        size_t needed = size + MARKED < alignment ? alignment : size + MARKED;
        int bits = 64 - __builtin_clzll(needed - 1);
        Lock lock;
        FreeList& list = free_lists[bits];
        if (list.length > HELD_BACK || !(block = new_block(size_t(1) << bits))) {
            if ((block = list.first)) list.first = block->next_free, list.length--;
        }
        if (block) *block = {block->address, size, block->capacity, caller, 0, ++serials};
    }
    if (!block) return errno = ENOMEM, nullptr;
    memset(reinterpret_cast<char*>(block->address) + size, MARK, MARKED);
    return reinterpret_cast<void*>(block->address);
}

bool is_overrun(const HeapBlock* block) {
    if (!block->made_at) return false;  // guarded
    auto* marks = reinterpret_cast<unsigned char*>(block->address + block->size);
    for (size_t n = 0; n < MARKED; n++)
        if (marks[n] != MARK) return true;
    return false;
}

}  // namespace

// A block for an answer's argument. Closed pages follow it, so host code that reads past its end is stopped too.
extern "C" void* clinic_guarded(size_t size) {
    Lock lock;
    size_t room = round_up(size + 1, PAGE);
    HeapBlock* block = new_block(room + PAGE);
    if (!block || mprotect(reinterpret_cast<char*>(block->address + room), PAGE, PROT_NONE)) return nullptr;
    *block = {block->address + room - size, size, size + PAGE, 0, 0, ++serials};
    return reinterpret_cast<void*>(block->address);
}

// The block, live or freed, whose room holds an address.
extern "C" HeapBlock* clinic_find_block(uint64_t address) {
    size_t low = 0, high = block_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (blocks[middle].address <= address) low = middle + 1;
        else high = middle;
    }
    return low && address < blocks[low - 1].address + blocks[low - 1].capacity ? &blocks[low - 1] : nullptr;
}

// The first live block that has been overrun. Those after it may only have been in the way.
extern "C" HeapBlock* clinic_overrun_block() {
    for (size_t n = 0; n < block_count; n++)
        if (!blocks[n].freed_at && is_overrun(&blocks[n])) return &blocks[n];
    return nullptr;
}

static void release(void* pointer, const char* function, uint64_t caller) {
    if (!pointer) return;
    HeapBlock* block = clinic_find_block(uint64_t(pointer));
    if (!block || block->address != uint64_t(pointer) || block->freed_at || !block->made_at) {
        clinic_ask("bad_free", uint64_t(pointer), uint64_t(function));
        return;
    }
    if (is_overrun(block)) clinic_ask("overrun");
    if (block->capacity >= PAGE) madvise(pointer, block->capacity, MADV_DONTNEED);
    Lock lock;
    FreeList& list = free_lists[__builtin_ctzll(block->capacity)];
    block->freed_at = caller;
    (list.first ? list.last->next_free : list.first) = block;
    list.last = block, list.length++;
}

static void* allocate_or_throw(size_t size, uint64_t caller) {
    if (void* pointer = allocate(size, 0, caller)) return pointer;
    throw std::bad_alloc();
}

extern "C" {

void* malloc(size_t size) { return allocate(size, 0, CALLER); }
void* memalign(size_t alignment, size_t size) { return allocate(size, alignment, CALLER); }
void* aligned_alloc(size_t alignment, size_t size) { return allocate(size, alignment, CALLER); }
void* valloc(size_t size) { return allocate(size, PAGE, CALLER); }
void free(void* pointer) { release(pointer, "free", CALLER); }

int posix_memalign(void** result, size_t alignment, size_t size) {
    return (*result = allocate(size, alignment, CALLER)) ? 0 : ENOMEM;
}

void* calloc(size_t count, size_t each) {
    size_t size;
    void* pointer = allocate(__builtin_mul_overflow(count, each, &size) ? SIZE_MAX : size, 0, CALLER);
    return pointer && size < PAGE ? memset(pointer, 0, size) : pointer;  // a larger block has fresh pages
}

size_t malloc_usable_size(void* pointer) {
    HeapBlock* block = clinic_find_block(uint64_t(pointer));
    return block ? block->size : 0;
}

void* realloc(void* old, size_t size) {
    void* pointer = allocate(size, 0, CALLER);
    if (pointer && old) {
        size_t before = malloc_usable_size(old);
        memcpy(pointer, old, before < size ? before : size);
        release(old, "realloc", CALLER);
    }
    return pointer;
}

}  // extern "C"

void* operator new(size_t size) { return allocate_or_throw(size, CALLER); }
void* operator new[](size_t size) { return allocate_or_throw(size, CALLER); }
void operator delete(void* pointer) noexcept { release(pointer, "delete", CALLER); }
void operator delete[](void* pointer) noexcept { release(pointer, "delete[]", CALLER); }
void operator delete(void* pointer, size_t) noexcept { release(pointer, "delete", CALLER); }
void operator delete[](void* pointer, size_t) noexcept { release(pointer, "delete[]", CALLER); }
