/* Lets Debian's unwinder, which was built for glibc, find a module's frame tables on musl. */
#include <link.h>
#include <stdint.h>

/* The beginning of glibc's struct dl_find_object on x86-64. */
struct object {
    uint64_t flags;
    uintptr_t begin, end, link_map, frame_tables;
};

struct search {
    uintptr_t address;
    struct object *found;
};

static int match(struct dl_phdr_info *module, size_t size, void *arg)
{
    (void)size;
    const struct search *search = arg;
    struct object object = {0};
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[i];
        uintptr_t begin = module->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            object.frame_tables = begin;
        if (segment->p_type == PT_LOAD && search->address - begin < segment->p_memsz) {
            object.begin = begin;
            object.end = begin + segment->p_memsz;
        }
    }
    *search->found = object;
    return object.end != 0;
}

int find_object(uintptr_t address, struct object *found) __asm__("_dl_find_object");

int find_object(uintptr_t address, struct object *found)
{
    return dl_iterate_phdr(match, &(struct search){address, found}) ? 0 : -1;
}
