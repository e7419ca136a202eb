/* What every model uses. */

/* Marks a key step. False while the environment variable WITHOUT names it, and the model must then
 * fail. A step is taken away at run time so that one compiled verifier serves for all. */
#define KEPT(step) c_expr { (!getenv("WITHOUT") || strcmp(getenv("WITHOUT"), #step)) }

#define WHEN(condition, action) if :: condition -> action :: else fi
#define MAYBE(action) if :: true -> action :: true fi

#define LOCK(lock) atomic { !lock -> lock = true }
#define UNLOCK(lock) lock = false
