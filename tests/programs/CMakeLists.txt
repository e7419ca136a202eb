# Random programs.
sley_add_test_programs(${CMAKE_CURRENT_SOURCE_DIR})
target_sources(programs_test PRIVATE generator.c model.c print.c rules.c runner.c)
