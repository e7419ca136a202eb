# Builds the test of sley-web's headers for C++.
sley_need_cxx("The C++ tests" 20)
sley_add_test_programs(${CMAKE_CURRENT_SOURCE_DIR} sley-web)
