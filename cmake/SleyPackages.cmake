# Describes the source tarball and the Debian packages to CPack. scripts/package.sh makes them.
set(CPACK_PACKAGE_CONTACT "The sley project" CACHE STRING "The maintainer of the Debian packages")
set(CPACK_PACKAGE_VENDOR "The sley project")
set(CPACK_PACKAGE_DESCRIPTION "Straight-line servers and clients on io_uring or epoll.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME sley-${PROJECT_VERSION})
string(REGEX REPLACE "[][.+*?^$()|\\]" "\\\\\\0" root "${PROJECT_SOURCE_DIR}")
set(CPACK_SOURCE_IGNORE_FILES "^${root}/(build|\\.git|\\.[a-z_]*cache)(/|$)" /__pycache__)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME libsley${PROJECT_VERSION_MAJOR})
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libsley-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)

# pkg-config wants the module of every private dependency, even for the shared library.
set(depends "${CPACK_DEBIAN_RUNTIME_PACKAGE_NAME} (= ${PROJECT_VERSION})")
if(SLEY_HAVE_URING)
    string(APPEND depends ", liburing-dev")
endif()
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS ${depends})
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_RECOMMENDS
    "libc-ares-dev, libcurl4-openssl-dev | libcurl-dev, libssl-dev, zlib1g-dev")

include(CPack)
