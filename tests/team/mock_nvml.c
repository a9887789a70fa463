#include "mock_nvml.h"

#include <stdio.h>
#include <string.h>

mock_nvml_t mock_nvml;

nvmlReturn_t nvmlInit_v2(void) {
    mock_nvml.users += !mock_nvml.fails_to_start;
    return mock_nvml.fails_to_start ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
    mock_nvml.users--;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    for (nvmlDevice_t gpu = mock_nvml.gpus; gpu < mock_nvml.gpus + MOCK_GPUS; gpu++)
        if (*gpu->address && !gpu->hidden && index-- == 0) {
            *device = gpu;
            return NVML_SUCCESS;
        }
    return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    nvmlDevice_t gpu;
    for (*count = 0; nvmlDeviceGetHandleByIndex_v2(*count, &gpu) == NVML_SUCCESS;)
        ++*count;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *device) {
    for (unsigned i = 0; nvmlDeviceGetHandleByIndex_v2(i, device) == NVML_SUCCESS; i++)
        if (strcmp((*device)->address, address) == 0)
            return NVML_SUCCESS;
    return NVML_ERROR_NOT_FOUND;
}

/* NVML gives the domain eight digits. */
static nvmlReturn_t describe(nvmlPciInfo_t *pci, const char *address) {
    memset(pci, 0, sizeof *pci);
    snprintf(pci->busId, sizeof pci->busId, "%s%.20s", strlen(address) == 12 ? "0000" : "",
             address);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t gpu, nvmlPciInfo_t *pci) {
    return describe(pci, gpu->address);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t gpu, unsigned link,
                                                 nvmlPciInfo_t *pci) {
    return describe(pci, gpu->links[link].end);
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t gpu, nvmlDevice_t peer, nvmlGpuP2PCapsIndex_t kind,
                                    nvmlGpuP2PStatus_t *status) {
    const bool *cannot = kind == NVML_P2P_CAPS_INDEX_READ ? gpu->cannot_read : gpu->cannot_write;
    *status = cannot[peer - mock_nvml.gpus] ? NVML_P2P_STATUS_NOT_SUPPORTED : NVML_P2P_STATUS_OK;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkCapability(nvmlDevice_t gpu, unsigned link,
                                           nvmlNvLinkCapability_t capability, unsigned *result) {
    *result = capability == NVML_NVLINK_CAP_P2P_SUPPORTED && gpu->links[link].carries_p2p;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t gpu, unsigned link, nvmlEnableState_t *state) {
    *state = gpu->links[link].is_up ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
    return mock_nvml.is_hopper ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t gpu, int count, nvmlFieldValue_t *fields) {
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        bool known = mock_nvml.is_hopper && field->fieldId == NVML_FI_DEV_NVLINK_GET_STATE;
        field->nvmlReturn = known ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
        field->value.uiVal = known && gpu->links[field->scopeId].is_up;
    }
    return NVML_SUCCESS;
}
