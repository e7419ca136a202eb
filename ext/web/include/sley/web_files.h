/* Serving the files of a folder, with their types, ranges and validators. */
#ifndef SLEY_WEB_FILES_H
#define SLEY_WEB_FILES_H

#include <sley/web.h>

SLEY_BEGIN_DECLS

/**
 * Responds with the regular file `name` below `folder`. `type` is its Content-Type, or NULL for the
 * one that the name's ending suggests. It sets ETag and Last-Modified, and answers a conditional
 * GET or HEAD with 304 or 412, and a GET for one range with 206 or 416.
 *
 * `name` may come from a client. Its parts are separated by "/", and it never leads out of
 * `folder`: no symbolic link below `folder` is followed, and there is no such file if a part is
 * empty, has a backslash or a control character, or begins with a dot and is not ".well-known". On
 * Windows that also goes for what names a drive, a device, a stream or a short name, such as "C:"
 * or "NUL.txt".
 *
 * Yields:  0. Having sent nothing: -ENOENT if there is no such file, -EISDIR for a folder, -EACCES,
 *          or another error of the open. Otherwise as sley_web_begin() and sley_web_copy(), or
 *          -ENODATA if the file shrinks meanwhile.
 * Cancel:  yields -ECANCELED. If the response has begun, it is cut short.
 * Thread:  the request's.
 * Borrows: the three strings until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_send_file(sley_web_request *req, const char *folder,
                                              const char *name, const char *type);

/**
 * The handler whose `arg` is the path of a folder. It sends the file named by the parameter that
 * ends the route, whatever that is called, as in "/static/{file...}". If the route does not end in
 * a parameter, the name is the request's whole path. A name that ends in "/" stands for the
 * index.html there, and a folder's name without the "/" is redirected to that. A missing file gets
 * 404, an unreadable one 403, and a method other than GET and HEAD 405.
 *
 * Returns: 0, or another failure of sley_web_send_file().
 */
SLEY_API ssize_t sley_web_files(sley_web_request *req, void *folder);

SLEY_END_DECLS

#endif
