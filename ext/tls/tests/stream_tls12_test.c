/* Stream conformance over TLS 1.2. */
#include "fixture.h"

int main(int argc, char **argv) { return run_tls_conformance(SLEY_TLS_1_2, argc, argv); }
