/* Walks stacks, and finds the function at an address in the symbol table that MinGW leaves. */
#include "platform/host/symbols.h"

#include "platform/windows/host/shown_name.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

/* ---- Walking ---- */

/* A place in context.S whose unwind entry describes what every left context has on its stack. */
extern const char sley__context_left[];
extern const char sley__code_begin[], sley__code_end[];

static bool is_own_code(uintptr_t address)
{
    return address >= (uintptr_t)sley__code_begin && address <= (uintptr_t)sley__code_end;
}

/* Moves to the caller's frame. False at the outermost one. */
static bool unwind(CONTEXT *frame)
{
    DWORD64 base, unused_frame;
    void *unused_data;
    RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(frame->Rip, &base, NULL);
    if (!function)
        return false;
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, frame->Rip, function, frame, &unused_data,
                     &unused_frame, NULL);
    return frame->Rip != 0;
}

size_t sley__backtrace(const sley__context *context, const void *floor, uintptr_t frames[],
                       size_t most)
{
    CONTEXT frame;
    RtlCaptureContext(&frame);
    if (context) {
        frame.Rip = (uintptr_t)sley__context_left;
        frame.Rsp = (uintptr_t)context->sp;
    }
    size_t count = 0;
    while (count < most && unwind(&frame))
        if (frame.Rsp >= (uintptr_t)floor && !is_own_code(frame.Rip))
            frames[count++] = frame.Rip;
    return count;
}

/* ---- Naming ---- */

typedef struct table {
    const IMAGE_SYMBOL *symbols; /* Their long names follow them. */
    size_t count, names_size;
} table;

static const IMAGE_NT_HEADERS *headers_of(const void *module)
{
    return (const void *)((const char *)module + ((const IMAGE_DOS_HEADER *)module)->e_lfanew);
}

/* The table has no sizes, so this is the last function that begins at or before `offset`. */
static const IMAGE_SYMBOL *search(const IMAGE_NT_HEADERS *headers, table t, size_t offset)
{
    const IMAGE_SECTION_HEADER *sections = IMAGE_FIRST_SECTION(headers);
    const IMAGE_SYMBOL *best = NULL;
    for (size_t i = 0; i < t.count; i += 1U + t.symbols[i].NumberOfAuxSymbols) {
        const IMAGE_SYMBOL *s = &t.symbols[i];
        if (!ISFCN(s->Type) || s->SectionNumber < 1 ||
            s->SectionNumber > headers->FileHeader.NumberOfSections)
            continue;
        const IMAGE_SECTION_HEADER *section = &sections[s->SectionNumber - 1];
        size_t within = offset - section->VirtualAddress;
        if (within < section->Misc.VirtualSize && s->Value <= within &&
            (!best || s->Value > best->Value))
            best = s;
    }
    return best;
}

static void copy_name(table t, const IMAGE_SYMBOL *symbol, sley__code_place *place)
{
    const char *name = (const char *)symbol->N.ShortName;
    size_t most = sizeof symbol->N.ShortName;
    if (symbol->N.Name.Short == 0) {
        size_t at = symbol->N.Name.Long < t.names_size ? symbol->N.Name.Long : t.names_size;
        name = (const char *)(t.symbols + t.count) + at;
        most = t.names_size - at;
    }
    (void)snprintf(place->function, sizeof place->function, "%.*s", (int)strnlen(name, most), name);
}

static void find_function(HMODULE module, const wchar_t *path, sley__code_place *place)
{
    const IMAGE_NT_HEADERS *headers = headers_of(module);
    size_t begin = headers->FileHeader.PointerToSymbolTable;
    size_t count = headers->FileHeader.NumberOfSymbols, end = begin + count * sizeof(IMAGE_SYMBOL);
    HANDLE file = CreateFileW(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return;
    size_t size = GetFileSize(file, NULL);
    HANDLE mapping =
        begin && end <= size ? CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
    CloseHandle(file);
    if (!mapping)
        return;
    const char *bytes = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
    CloseHandle(mapping);
    if (!bytes)
        return;
    table t = {(const void *)(bytes + begin), count, size - end};
    const IMAGE_SYMBOL *symbol = search(headers, t, place->offset);
    if (symbol)
        copy_name(t, symbol, place);
    UnmapViewOfFile(bytes);
}

void sley__locate_code(uintptr_t address, sley__code_place *place)
{
    *place = (sley__code_place){.module = "?", .offset = address};
    HMODULE module;
    wchar_t path[1024];
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                            (const wchar_t *)address, /* NOLINT(*-int-to-ptr) */
                            &module))
        return;
    place->offset = address - (uintptr_t)module;
    if (GetModuleFileNameW(module, path, ARRAYSIZE(path)) > 0) {
        const wchar_t *slash = wcsrchr(path, L'\\'), *name = slash ? slash + 1 : path;
        sley__narrow_to_fit(place->module, sizeof place->module, name);
        find_function(module, path, place);
    }
    FreeLibrary(module);
}
