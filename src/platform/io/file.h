/* Calls on files and paths. */
#ifndef SLEY_PLATFORM_IO_FILE_H
#define SLEY_PLATFORM_IO_FILE_H

#include "platform/io.h"

#include <sley/file.h>

#include <stdatomic.h>

/* Each names the fields of the call that it uses. */
typedef enum sley__file_verb {
    SLEY__FILE_OPEN,  /* path, flags, mode. Gives a descriptor; -ESPIPE for a pipe or terminal. */
    SLEY__FILE_CLOSE, /* fd, which is closed whatever the result */
    SLEY__FILE_READ,  /* fd, data, size, offset */
    SLEY__FILE_WRITE, /* fd, data, size, offset */
    SLEY__FILE_SYNC,  /* fd */
    SLEY__FILE_TRUNCATE,  /* fd, offset */
    SLEY__FILE_STAT,      /* path, or fd if that is NULL; data is a sley_file_info */
    SLEY__FILE_STAT_LINK, /* path; data likewise. It does not follow a symbolic link. */
    SLEY__FILE_RENAME,    /* path, new_path */
    SLEY__FILE_REMOVE,    /* path */
    SLEY__FILE_MAKE_DIR,  /* path, mode */
    SLEY__FILE_MAKE_DIRS, /* path, mode */
    SLEY__FILE_LIST,      /* path; data is where sley_dir_list() stores its result */
    SLEY__FILE_SYNC_DATA, /* fd */
    SLEY__FILE_SET_MODE,  /* path, or fd if that is NULL; mode */
    SLEY__FILE_SET_TIMES, /* path, or fd if that is NULL; data is a sley__file_times */
    SLEY__FILE_LINK,      /* path, new_path */
    SLEY__FILE_SYMLINK,   /* path, which is the link's text; new_path */
    SLEY__FILE_COPY,      /* path, new_path, flags; data is a sley__file_copy */
    /* These store a string for free() in the `char *` at data, unless they fail. They give its
     * length, except the last, which gives a descriptor. */
    SLEY__FILE_READ_LINK,     /* path */
    SLEY__FILE_REAL_PATH,     /* path */
    SLEY__FILE_MAKE_TEMP_DIR, /* path, a folder or NULL; new_path, the prefix of the name */
    SLEY__FILE_OPEN_TEMP,     /* likewise */
} sley__file_verb;

typedef struct sley__file_times {
    sley_ns accessed, modified; /* Either may be SLEY_KEEP_TIME. */
} sley__file_times;

typedef struct sley__file_copy {
    atomic_bool cancelled; /* Another thread sets it to stop the copy. */
    const char *refusal;   /* Set by the call, to say why it gives -EINVAL. */
} sley__file_copy;

/* As an offset: the descriptor's own, which the call moves. */
enum { SLEY__FILE_HERE = -1 };

/* A call that may block, described as data so that another thread can make it. A write goes on
 * until it has written everything, and so does a read at a stated offset, until the file's end. */
typedef struct sley__file_call {
    sley__file_verb verb;
    int fd;
    int flags;
    mode_t mode;
    const char *path, *new_path;
    void *data;
    size_t size;
    int64_t offset;
    size_t moved;      /* By a read or a write so far. It goes on from there. */
    bool is_local;     /* Set by an open, if `call_cached` may be given the descriptor. */
    bool on_new_mount; /* Set by `call_cached`, so that `call` finds out the file system's kind. */
} sley__file_call;

/* Copying more than this from the page cache would hold a loop up for too long. */
enum { SLEY__FILE_MOST_AT_ONCE = 1024 * 1024 };

enum {
    SLEY__FILE_CACHED = 1 << 0,   /* `read_cached` is worth trying. */
    SLEY__FILE_WRITABLE = 1 << 1, /* It is open for writing. */
    SLEY__FILE_TWO_WAY = 1 << 2,  /* It is open for both directions, which share one offset. */
};

typedef struct sley__files {
    /* Blocks. It is for sley's own threads, where a write past the size limit raises no signal. */
    ssize_t (*call)(sley__file_call *call);
    /* Lets the calling thread make writes too, from now on. */
    void (*block_size_signal)(void);
    /* Makes as much of a read as the page cache can answer at once. Gives its result; -EAGAIN if
     * the rest has to wait; or -EOPNOTSUPP if the file system cannot tell. Only for a file with
     * SLEY__FILE_CACHED. */
    ssize_t (*read_cached)(sley__file_call *call);
    /* Makes an open, a stat, or the close of a file that is only read, if that needs no disk and no
     * file server. Otherwise it gives -EAGAIN, and has had no effect. Optional. */
    ssize_t (*call_cached)(sley__file_call *call);
    /* These two do not wait for a disk or a file server. The first gives the flags above. */
    unsigned (*traits)(int fd);
    bool (*is_removed)(int fd); /* It is a regular file with no name left. */
    /* Moves the descriptor's offset back, where it has one. */
    void (*unread)(int fd, size_t count);
    /* Blocks, and gives the error that closing `fd` would, or 0. That is how network file systems
     * report failed writes. */
    int (*close_error)(int fd);
} sley__files;

extern const sley__files sley__host_files;

/* Makes one of the system's calls, given as the fields of a sley__file_call. It blocks. */
#define sley__file_do(...) sley__host_files.call(&(sley__file_call){__VA_ARGS__})

/* The characters that part the names in a path. */
extern const char sley__path_separators[];

#endif
