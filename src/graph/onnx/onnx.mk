PROTOC_C ?= protoc-c
DAEMON_PACKAGES += libprotobuf-c
ONNX_SCHEMA := $(BUILD)/generated/schema.pb-c
ONNX_READERS := $(call objects_of,$(wildcard src/graph/onnx/read*.c))

$(ONNX_SCHEMA).h: src/graph/onnx/schema.proto | libraries
	@mkdir -p $(@D)
	@$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $(<F)

$(ONNX_SCHEMA).o: $(ONNX_SCHEMA).h $(BUILD)/settings
	@$(COMPILE) -w -c -o $@ $(ONNX_SCHEMA).c

$(CORE): $(ONNX_SCHEMA).o
$(ONNX_READERS) tidy: $(ONNX_SCHEMA).h
$(ONNX_READERS) tidy: FILE_FLAGS = -isystem $(BUILD)/generated
