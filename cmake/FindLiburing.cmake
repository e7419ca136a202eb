# Finds liburing 2.3 or later, as the target Liburing::Liburing.
include(FindPackageHandleStandardArgs)

find_path(Liburing_INCLUDE_DIR liburing.h)
find_library(Liburing_LIBRARY uring)
mark_as_advanced(Liburing_INCLUDE_DIR Liburing_LIBRARY)

# 2.3 has no version macro. It is the first to declare this call.
set(Liburing_2_3_OR_LATER "")
if(Liburing_INCLUDE_DIR)
    file(STRINGS ${Liburing_INCLUDE_DIR}/liburing.h Liburing_2_3_OR_LATER
        REGEX "io_uring_submit_and_get_events" LIMIT_COUNT 1)
endif()

find_package_handle_standard_args(Liburing
    REQUIRED_VARS Liburing_LIBRARY Liburing_INCLUDE_DIR Liburing_2_3_OR_LATER)

if(Liburing_FOUND AND NOT TARGET Liburing::Liburing)
    add_library(Liburing::Liburing UNKNOWN IMPORTED)
    set_target_properties(Liburing::Liburing PROPERTIES
        IMPORTED_LOCATION ${Liburing_LIBRARY}
        INTERFACE_INCLUDE_DIRECTORIES ${Liburing_INCLUDE_DIR})
endif()
