OBJECTS += $(BUILD)/gpu/absent.o $(BUILD)/gpu/presence.o
