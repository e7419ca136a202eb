sley_add_extension(sley-web DESCRIPTION "A web server for sley" USES sley-tls)
