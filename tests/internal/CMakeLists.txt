# Tests of what cannot be seen or caused from outside. They link the static library, and may compile
# some of its sources again in front of it.
foreach(name memory pool_cost)
    add_executable(${name}_test ${name}_test.c $<TARGET_OBJECTS:sley-test-objects>)
    sley_compile_settings(${name}_test)
    target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/src
        $<TARGET_PROPERTY:sley-test-support,INTERFACE_INCLUDE_DIRECTORIES>)
    target_link_libraries(${name}_test PRIVATE
        sley::static ${CMOCKA_LIBRARY} ${SLEY_SYSTEM_LIBRARIES} ${CMAKE_DL_LIBS} m
        "$<$<PLATFORM_ID:Windows>:pthread;crypt32>")
    target_link_options(${name}_test PRIVATE $<TARGET_PROPERTY:sley-test-support,INTERFACE_LINK_OPTIONS>)
    sley_add_test(${name} ${name}_test)
endforeach()
sley_add_simulated_test(pool_cost pool_cost_test)
