import json
import os
import sys

import jax

from . import EPOCHS, STEPS, STOPS, dataset, main

descend = jax.jit(lambda weight, ids: weight - 0.1 * jax.grad(lambda w: w * ids.mean())(weight))


def train(variant, workers, folder, resume):
    data = dataset()
    saved = folder / os.environ["PROCESS"]
    saved.mkdir(exist_ok=True)
    step, seen, weight = STOPS.get(resume, 0), [], 1.0
    if resume:
        data.load_state_dict(json.loads((saved / resume).read_text()))
    for epoch in range(step // STEPS, EPOCHS):
        batches = data.batches()
        for batch in batches:
            seen.append(batch["id"].tolist())
            weight = descend(weight, batch["id"])
            step += 1
            if not resume:
                (saved / f"step-{step}").write_text(json.dumps(batches.state_dict()))
        if not resume:
            (saved / f"epoch-{epoch + 1}").write_text(json.dumps(batches.state_dict()))
    return seen


if __name__ == "__main__":
    sys.modules["torch"] = None
    jax.config.update("jax_cpu_collectives_implementation", None)  # It would listen on any address.
    address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(os.environ["PROCESS"]),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    main(train, ["batches()"], worker_counts=[0])
