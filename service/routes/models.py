"""/v1/models: the models that this service has."""

from fastapi import APIRouter

from api_schemas.model_card import ModelCard
from jobstore.settings import Settings
from service.middleware.auth_and_limits import Owner
from tilelabel.inference.bundle import Bundle, bundle_folders


def model_routes(settings: Settings) -> APIRouter:
    router = APIRouter(tags=["models"])

    @router.get("/v1/models")
    def list_models(owner: Owner) -> list[ModelCard]:
        """The cards of the models that a job may name."""
        folders = bundle_folders(settings.models_dir).values()
        return [Bundle.load(folder).card for folder in folders]

    return router
