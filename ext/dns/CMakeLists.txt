sley_add_extension(sley-dns DESCRIPTION "DNS queries for sley" NEEDS libcares>=1.18)
