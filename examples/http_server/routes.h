/* What the server answers. */
#ifndef ROUTES_H
#define ROUTES_H

#include <sley/web.h>

/* `folder` has the static files, or is NULL. The caller destroys the router, whatever the result.
 */
int routes_create(sley_web_router **out, const char *folder);

#endif
