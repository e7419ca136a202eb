# Random programs.
sley_add_test_programs(${CMAKE_CURRENT_SOURCE_DIR})
target_sources(programs_test PRIVATE generator.c model.c print.c rules.c runner.c)
target_link_libraries(programs_test PRIVATE $<TARGET_NAME_IF_EXISTS:sley-test-coroutines>)
