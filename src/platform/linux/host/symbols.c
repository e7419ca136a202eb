/* Walks stacks, and finds the function at an address in its file's symbol tables. */
#include "platform/host/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unwind.h>

/* ---- Modules ---- */

typedef struct module {
    uintptr_t address; /* The question. */
    uintptr_t base, begin, end;
    const char *path; /* Empty for the program; NULL if no module has the address. */
} module;

static int match_module(struct dl_phdr_info *info, size_t size, void *arg)
{
    (void)size;
    module *m = arg;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        uintptr_t begin = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && m->address - begin < segment->p_memsz) {
            *m = (module){m->address, info->dlpi_addr, begin, begin + segment->p_memsz,
                          info->dlpi_name ? info->dlpi_name : ""};
            return 1;
        }
    }
    return 0;
}

static module module_at(uintptr_t address)
{
    module m = {.address = address};
    dl_iterate_phdr(match_module, &m);
    return m;
}

static const char *short_name(const module *m)
{
    if (!m->path || !*m->path)
        return m->path ? program_invocation_short_name : "?";
    const char *slash = strrchr(m->path, '/');
    return slash ? slash + 1 : m->path;
}

/* ---- Walking ---- */

/* In context.S. Calls `fn` here, but an unwinder finds the frames of `context` above it. */
ssize_t sley__call_as(const sley__context *context, sley__context_fn *fn, void *arg);

typedef struct walk {
    uintptr_t *frames;
    size_t count, most;
    uintptr_t floor;
    bool begun; /* The frames of the walk itself are behind. */
} walk;

static module own_code;

static void find_own_code(void)
{
    module m = module_at((uintptr_t)find_own_code);
    if (strncmp(short_name(&m), "libsley.so", strlen("libsley.so")) == 0)
        own_code = m;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *arg)
{
    walk *w = arg;
    uintptr_t address = _Unwind_GetIP(frame);
    if (!w->begun)
        w->begun = _Unwind_GetRegionStart(frame) == (uintptr_t)sley__call_as;
    else if (address && _Unwind_GetCFA(frame) >= w->floor &&
             (address < own_code.begin || address >= own_code.end))
        w->frames[w->count++] = address;
    return w->count < w->most ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static ssize_t walk_from_here(void *arg) { return _Unwind_Backtrace(visit_frame, arg); }

size_t sley__backtrace(const sley__context *context, const void *floor, uintptr_t frames[],
                       size_t most)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_own_code);
    walk w = {.frames = frames, .most = most, .floor = (uintptr_t)floor, .begun = !context};
    if (context)
        sley__call_as(context, walk_from_here, &w);
    else
        walk_from_here(&w);
    return w.count;
}

/* ---- Naming ---- */

typedef struct image {
    const char *bytes;
    size_t size;
} image;

/* NULL unless the file has all of that range. */
static const void *part(image file, size_t offset, size_t size)
{
    return offset <= file.size && size <= file.size - offset ? file.bytes + offset : NULL;
}

static const char *search_table(image file, const Elf64_Shdr *table, const Elf64_Shdr *strings,
                                uintptr_t offset)
{
    const Elf64_Sym *symbols = part(file, table->sh_offset, table->sh_size);
    const char *names = part(file, strings->sh_offset, strings->sh_size);
    if (!symbols || !names || strings->sh_size == 0 || names[strings->sh_size - 1])
        return NULL;
    for (const Elf64_Sym *s = symbols; s < symbols + table->sh_size / sizeof *s; s++)
        if (ELF64_ST_TYPE(s->st_info) == STT_FUNC && offset - s->st_value < s->st_size &&
            s->st_name < strings->sh_size)
            return names + s->st_name;
    return NULL;
}

static const char *search_image(image file, uintptr_t offset)
{
    const Elf64_Ehdr *header = part(file, 0, sizeof *header);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    const Elf64_Shdr *sections = part(file, header->e_shoff, header->e_shnum * sizeof *sections);
    const char *name = NULL;
    for (size_t i = 0; sections && !name && i < header->e_shnum; i++) {
        const Elf64_Shdr *s = &sections[i];
        if ((s->sh_type == SHT_SYMTAB || s->sh_type == SHT_DYNSYM) && s->sh_link < header->e_shnum)
            name = search_table(file, s, &sections[s->sh_link], offset);
    }
    return name;
}

// NOLINTNEXTLINE(readability-redundant-declaration)
char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status)
    __attribute__((weak));

/* Drops what the compiler appends to its copies of a function, such as ".constprop.0". */
static void set_function(sley__code_place *place, const char *symbol)
{
    char *plain = NULL;
    if (__cxa_demangle && strncmp(symbol, "_Z", 2) == 0)
        plain = __cxa_demangle(symbol, NULL, NULL, NULL);
    size_t length = plain ? strlen(plain) : strcspn(symbol, ".");
    (void)snprintf(place->function, sizeof place->function, "%.*s", (int)length,
                   plain ? plain : symbol);
    free(plain);
}

static void find_function(const module *m, sley__code_place *place)
{
    int fd = m->path ? open(*m->path ? m->path : "/proc/self/exe", O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    struct stat status;
    size_t size = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return;
    const char *name = search_image((image){bytes, size}, m->address - m->base);
    if (name)
        set_function(place, name);
    munmap(bytes, size);
}

void sley__locate_code(uintptr_t address, sley__code_place *place)
{
    module m = module_at(address);
    *place = (sley__code_place){.offset = address - m.base};
    snprintf(place->module, sizeof place->module, "%.40s", short_name(&m));
    find_function(&m, place);
}
