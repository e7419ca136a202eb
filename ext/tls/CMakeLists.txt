sley_add_extension(sley-tls DESCRIPTION "TLS for sley" NEEDS libssl>=3.0 libcrypto>=3.0)
