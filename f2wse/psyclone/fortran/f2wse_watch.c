/* Notices when the host touches an array whose values the device holds. Written by f2wse. For Linux.
 *
 * The linker's --wrap gives each of the program's larger allocations whole pages of its own. Those of an
 * array on the device are protected, so any use of it, by whatever pointer, comes to `on_fault` first.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALLEST = 256 };              /* bytes; smaller arrays are copied at each invoke */
enum { ON_HOST, ON_BOTH, ON_DEVICE }; /* who has a block's values, as in f2wse_invoke.f90 */

struct block {
  char *start;
  size_t bytes;  /* that were asked for */
  size_t length; /* of its pages */
  int state;
};

void *__real_malloc(size_t);
void *__real_calloc(size_t, size_t);
void *__real_realloc(void *, size_t);
void __real_free(void *);
int f2wse_fetch(void *start, void *buffer, int64_t bytes); /* in f2wse_invoke.f90; gives 0 if it fails */

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void *blocks;    /* a tree */
static void **released; /* the blocks that have come back to the host since the launcher was last told */
static size_t released_count;
static int is_watching;
static struct sigaction former;

static void fail(const char *reason) {
  dprintf(STDERR_FILENO, "f2wse: error: %s [launcher-error]\n", reason);
  _exit(EXIT_FAILURE);
}

static int compare(const void *first, const void *second) {
  const struct block *a = first, *b = second;
  return (a->start >= b->start + b->length) - (b->start >= a->start + a->length);
}

static struct block *overlapping(const void *start, size_t length) {
  struct block key = {(char *)start, 0, length, ON_HOST}, **found = tfind(&key, &blocks, compare);
  return found ? *found : NULL;
}

static void set_state(struct block *block, int state) {
  static const int access[] = {PROT_READ | PROT_WRITE, PROT_READ, PROT_NONE};
  if (state == block->state) return;
  if (mprotect(block->start, block->length, access[state])) fail("cannot protect a field's memory");
  block->state = state;
  if (state != ON_HOST) return;
  released = __real_realloc(released, (released_count + 1) * sizeof *released);
  if (!released) fail("this machine has too little memory");
  released[released_count++] = block->start;
}

/* The values arrive elsewhere and their pages are then moved, so that no other thread sees half of them. */
static void make_readable(struct block *block) {
  if (block->state != ON_DEVICE) return;
  size_t length = block->length;
  void *fresh = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fresh == MAP_FAILED) fail("this machine has too little memory");
  if (!f2wse_fetch(block->start, fresh, (int64_t)block->bytes)) fail("a field was lost with the launcher");
  if (mprotect(fresh, length, PROT_READ) ||
      mremap(fresh, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, block->start) == MAP_FAILED)
    fail("cannot put a field back into its memory");
  block->state = ON_BOTH;
}

static void on_fault(int number, siginfo_t *fault, void *context) {
  int error = errno;
  pthread_mutex_lock(&lock);
  struct block *block = fault->si_code == SEGV_ACCERR ? overlapping(fault->si_addr, 1) : NULL;
  if (block && block->state == ON_DEVICE)
    make_readable(block); /* a store will now fault once more */
  else if (block)
    set_state(block, ON_HOST);
  pthread_mutex_unlock(&lock);
  errno = error;
  if (block) return;
  if (former.sa_flags & SA_SIGINFO) {
    former.sa_sigaction(number, fault, context);
  } else {
    sigaction(number, &former, NULL);
    raise(number);
  }
}

/* Allocation */

static void forget(struct block *block) {
  set_state(block, ON_HOST);
  tdelete(block, &blocks, compare);
  __real_free(block);
}

void *__wrap_malloc(size_t bytes) {
  if (bytes < SMALLEST || bytes > PTRDIFF_MAX) return __real_malloc(bytes);
  size_t page = (size_t)sysconf(_SC_PAGESIZE), length = (bytes + page - 1) / page * page;
  char *start = aligned_alloc(page, length);
  struct block *block = start ? __real_malloc(sizeof *block) : NULL, *stale;
  if (!block) return start;
  *block = (struct block){start, bytes, length, ON_HOST};
  pthread_mutex_lock(&lock);
  while ((stale = overlapping(start, length))) forget(stale); /* a shared library has freed it */
  if (!tsearch(block, &blocks, compare)) __real_free(block);
  pthread_mutex_unlock(&lock);
  return start;
}

void *__wrap_calloc(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes < SMALLEST) return __real_calloc(count, size);
  void *start = __wrap_malloc(bytes);
  return start ? memset(start, 0, bytes) : NULL;
}

/* No page is smaller than 4096 bytes, so most addresses need no search. */
static size_t bytes_of(void *start) {
  if ((uintptr_t)start % 4096) return 0;
  pthread_mutex_lock(&lock);
  struct block *block = overlapping(start, 1);
  size_t bytes = block && block->start == start ? block->bytes : 0;
  pthread_mutex_unlock(&lock);
  return bytes;
}

void __wrap_free(void *start) {
  if (bytes_of(start)) {
    pthread_mutex_lock(&lock);
    forget(overlapping(start, 1));
    pthread_mutex_unlock(&lock);
  }
  __real_free(start);
}

void *__wrap_realloc(void *old, size_t bytes) {
  size_t held = bytes_of(old);
  if (!held) return old ? __real_realloc(old, bytes) : __wrap_malloc(bytes);
  void *start = __wrap_malloc(bytes);
  if (!start) return NULL;
  memcpy(start, old, held < bytes ? held : bytes);
  __wrap_free(old);
  return start;
}

/* A system call on protected memory fails, and does not fault. Large arrays go to files without a copy. */

static void touch(const void *start, int is_store) {
  if (!is_watching) return;
  pthread_mutex_lock(&lock);
  struct block *block = overlapping(start, 1);
  if (block) make_readable(block);
  if (block && is_store) set_state(block, ON_HOST);
  pthread_mutex_unlock(&lock);
}

#define TOUCH_BEFORE(type, name, is_store, parameters, arguments) \
  type name parameters {                                          \
    static type(*original) parameters;                            \
    if (!original) *(void **)&original = dlsym(RTLD_NEXT, #name); \
    touch(data, is_store);                                        \
    return original arguments;                                    \
  }

TOUCH_BEFORE(ssize_t, read, 1, (int file, void *data, size_t n), (file, data, n))
TOUCH_BEFORE(ssize_t, write, 0, (int file, const void *data, size_t n), (file, data, n))
TOUCH_BEFORE(ssize_t, pread, 1, (int file, void *data, size_t n, off_t at), (file, data, n, at))
TOUCH_BEFORE(ssize_t, pwrite, 0, (int file, const void *data, size_t n, off_t at), (file, data, n, at))
TOUCH_BEFORE(ssize_t, pread64, 1, (int file, void *data, size_t n, off64_t at), (file, data, n, at))
TOUCH_BEFORE(ssize_t, pwrite64, 0, (int file, const void *data, size_t n, off64_t at), (file, data, n, at))
TOUCH_BEFORE(size_t, fread, 1, (void *data, size_t size, size_t n, FILE *file), (data, size, n, file))
TOUCH_BEFORE(size_t, fwrite, 0, (const void *data, size_t size, size_t n, FILE *file), (data, size, n, file))

/* What f2wse_invoke.f90 calls */

/* The start of the block that holds this array, or null. An array that is only a part of its block is read
 * and written by the launcher itself, so the block comes back to the host for it. */
void *f2wse_block_of(void *start, int64_t bytes, int *is_whole) {
  pthread_mutex_lock(&lock);
  struct block *block = overlapping(start, 1);
  *is_whole = block && block->start == start && block->bytes == (size_t)bytes;
  if (block && !*is_whole) make_readable(block);
  pthread_mutex_unlock(&lock);
  return block ? block->start : NULL;
}

void f2wse_watch(void *start, int state) {
  struct sigaction own = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER}, current;
  sigaction(SIGSEGV, &own, &current); /* each time, since a library may have put in its own meanwhile */
  if (current.sa_sigaction != on_fault) former = current;
  pthread_mutex_lock(&lock);
  is_watching = 1;
  set_state(overlapping(start, 1), state);
  pthread_mutex_unlock(&lock);
}

/* Null when there are no more. */
void *f2wse_next_released(void) {
  pthread_mutex_lock(&lock);
  void *start = released_count ? released[--released_count] : NULL;
  pthread_mutex_unlock(&lock);
  return start;
}
