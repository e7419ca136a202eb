/* Stream conformance over TLS 1.3. */
#include "fixture.h"

int main(int argc, char **argv) { return run_tls_conformance(SLEY_TLS_1_3, argc, argv); }
