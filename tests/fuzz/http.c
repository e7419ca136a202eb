/* The HTTP server example judges requests the same however they arrive. */
#include "fuzz.h"

#include "../../examples/http_server/folder.h"
#include "../../examples/http_server/request.h"

static void note_path(FILE *out, const struct request *r)
{
    require(r->path_size > 0 && r->path[0] == '/');
    for (size_t i = 0; i < r->path_size; i++)
        require(r->path[i] && !strchr(" \r\n?#", r->path[i]));
    /* With no folder, the path is decoded and nothing can be opened. */
    struct file file;
    int status = folder_open(&file, -1, r->path, r->path_size);
    require(status != 200);
    fprintf(out, "%d %.*s\n", status, (int)r->path_size, r->path);
}

static ssize_t read_requests(sley_stream *s, void *out)
{
    struct request r;
    do {
        ssize_t result = request_read(&r, s, SLEY_FOREVER);
        require(result >= 0);
        if (result == 0)
            break;
        fprintf(out, "%d %d%d%d\n", r.refusal, r.head_only, r.keep_alive, r.version_1_0);
        if (!r.refusal)
            note_path(out, &r);
    } while (r.keep_alive);
    return 0;
}

void fuzz_http(input in)
{
    transcript whole, chunked;
    transcript_open(&whole);
    transcript_open(&chunked);
    feed(in, false, read_requests, whole.file);
    feed(in, true, read_requests, chunked.file);
    transcripts_agree(&whole, &chunked);
}
