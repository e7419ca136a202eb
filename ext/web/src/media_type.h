/* The media type that a file's name suggests. */
#ifndef SLEY_WEB_MEDIA_TYPE_H
#define SLEY_WEB_MEDIA_TYPE_H

/* Gives "application/octet-stream" for an ending that it does not know. */
const char *sley__web_media_type(const char *path);

#endif
